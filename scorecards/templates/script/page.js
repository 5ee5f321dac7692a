// The page's state, its rendering, and the handlers of controls, pointer, keyboard and browser history.

const getElement = (id) => document.getElementById(id);
const [card, detail, tooltip, moreButton, controls, viewer] = [
  "card",
  "detail",
  "tooltip",
  "more",
  "controls",
  "viewer",
].map(getElement);
const PRINT_WIDTH = 680;
const DETAIL_HINT =
  "Choose a cell to see its score by lead, its history and its worst cases. The arrow keys and Enter work too.";
const findCell = (row) => card.querySelector(`[data-row="${row}"]`);
const getEventRow = (event) => (event.target.dataset?.row ? Number(event.target.dataset.row) : null);
const getAvailableWidth = () => getElement("card-column").clientWidth;

let view = parseView(location.hash);
let pendingTables = []; // the layouts of the tables that are not rendered yet
let renderedWidth = 0;

function renderMoreTables() {
  let cellCount = 0;
  while (pendingTables.length && (!cellCount || cellCount + pendingTables[0].cellCount <= MAX_RENDERED_CELLS)) {
    cellCount += pendingTables[0].cellCount;
    card.append(buildTable(pendingTables.shift()));
  }
  const pendingCount = pendingTables.reduce((sum, layout) => sum + layout.cellCount, 0);
  moreButton.hidden = !pendingTables.length;
  moreButton.textContent = `Show more: ${formatCount(pendingCount)} cells are left`;
}

function renderCard(availableWidth = getAvailableWidth()) {
  const rows = selectRows(view);
  for (const name of Object.keys(OPTIONS)) controls.elements[name].value = view[name];
  getElement("verdict-counts").replaceChildren(...buildVerdictCounts(rows, view));
  [pendingTables, renderedWidth] = [layOutTables(rows, view, availableWidth), availableWidth];
  card.replaceChildren();
  renderMoreTables();
  renderDetail();
}

// One cell of the card is in the tab order, and the arrow keys reach the others.
function setTabStop(cell) {
  card.querySelector("td[tabindex]")?.removeAttribute("tabindex");
  cell?.setAttribute("tabindex", 0);
}

function renderDetail() {
  while (view.row !== null && pendingTables.length && !findCell(view.row)) renderMoreTables();
  card.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  findCell(view.row)?.setAttribute("aria-selected", true);
  if (!card.contains(document.activeElement)) setTabStop(findCell(view.row) ?? card.querySelector("[data-row]"));
  detail.classList.toggle("empty", view.row === null);
  if (view.row === null) {
    detail.replaceChildren(DETAIL_HINT);
    return;
  }
  const closeButton = html("button", { class: "close", type: "button", "aria-label": "Close" }, "×");
  closeButton.onclick = closeDetail;
  detail.replaceChildren(closeButton, buildDetail(view.row, view));
}

function renderView(nextView) {
  const previousView = view;
  view = nextView;
  tooltip.hidden = true;
  if (Object.keys(OPTIONS).some((name) => view[name] !== previousView[name])) renderCard();
  else renderDetail();
  if (view.row !== previousView.row) detail.scrollTop = 0;
}

// Apply `changes` to the view as one history entry. A selected row that the filters exclude is deselected.
function navigate(changes) {
  const nextView = { ...view, ...changes };
  if (nextView.row !== null && !selectRows(nextView, [nextView.row]).length) nextView.row = null;
  if (formatFragment(nextView) !== formatFragment(view)) history.pushState({}, "", formatFragment(nextView));
  renderView(nextView);
}

function focusCell(row) {
  setTabStop(findCell(row));
  findCell(row)?.focus({ preventScroll: true });
  tooltip.hidden = true;
}

function scrollToCell(row) {
  findCell(row)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function scrollToView() {
  getElement("scorecard").scrollIntoView();
  scrollToCell(view.row);
}

function selectCell(row) {
  navigate({ row });
  focusCell(row);
  scrollToCell(row);
}

function closeDetail() {
  focusCell(view.row);
  navigate({ row: null });
}

// Show the cell of a link in the verdict. A large card is filtered, so that not all of it is rendered.
function revealCell(row) {
  const { system, stratum, region, variable } = getLabels(row);
  const filters = { ...DEFAULTS, system, stratum };
  const isLarge = selectRows(filters).length > MAX_RENDERED_CELLS;
  navigate({ ...filters, ...(isLarge && { region, variable, metric: columns.metric.at(row) }), row });
  focusCell(row);
  scrollToView();
}

function showTooltip(event) {
  const row = getEventRow(event);
  tooltip.hidden = row === null || row === view.row;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...buildSummary(row, view));
  const cell = event.target.getBoundingClientRect();
  const fitsBelow = cell.bottom + tooltip.offsetHeight + 12 < innerHeight;
  tooltip.style.top = `${Math.max(4, fitsBelow ? cell.bottom + 6 : cell.top - tooltip.offsetHeight - 6)}px`;
  tooltip.style.left = `${Math.max(4, Math.min(cell.right + 4, innerWidth - tooltip.offsetWidth - 20))}px`;
}

// Open or close the full-size picture to match the history entry, so that Back closes it.
function renderViewer() {
  const image = findFigure(history.state?.picture)?.querySelector("img");
  if (!image) return viewer.close();
  viewer.querySelector("div").replaceChildren(image.cloneNode());
  viewer.showModal();
}

for (const [name, options] of Object.entries(OPTIONS)) {
  const select = controls.elements[name];
  select.append(...options.map(([value, label]) => html("option", { value }, label)));
  select.parentNode.hidden = options.length < 2 || (name === "confidence" && !config.compared);
  select.onchange = () => navigate({ [name]: select.value });
}

getElement("download").onclick = () => {
  const text = formatCsv(selectRows(view), Number(view.confidence));
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  html("a", { href, download: "scores-on-view.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
moreButton.onclick = renderMoreTables;

card.onclick = (event) => getEventRow(event) !== null && selectCell(getEventRow(event));
card.onmouseover = showTooltip;
card.addEventListener("focusin", showTooltip);
for (const type of ["mouseleave", "focusout"]) card.addEventListener(type, () => (tooltip.hidden = true));
card.onkeydown = (event) => {
  // Alt and an arrow key are the browser's Back and Forward.
  if (getEventRow(event) === null || event.altKey || event.metaKey) return;
  const nextCell = findAdjacentCell(event.target, event.key);
  if (nextCell) {
    setTabStop(nextCell);
    nextCell.focus();
  } else if (["Enter", " "].includes(event.key)) selectCell(getEventRow(event));
  else return;
  event.preventDefault();
};
onkeydown = (event) => {
  if (event.key !== "Escape" || viewer.open) return;
  if (view.row !== null) closeDetail();
  tooltip.hidden = true;
};

document.querySelector("main").addEventListener("click", ({ target }) => {
  if (!target.matches("figure img, figure .enlarge")) return;
  history.pushState({ picture: target.closest("figure").dataset.name }, "");
  renderViewer();
});
viewer.querySelector("button").onclick = () => viewer.close();
viewer.onclose = () => history.state?.picture && !viewer.open && history.back();

// The URL fragment encodes the view, so a link to a section adds a history entry with the same URL.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => {
    event.preventDefault();
    if (getEventRow(event) !== null) return revealCell(getEventRow(event));
    history.pushState({}, "");
    const section = document.querySelector(link.hash);
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  };
}
onpopstate = ({ state }) => {
  renderView(parseView(location.hash));
  renderViewer();
  // The browser restores the scroll position of a visited entry. A pasted URL has no state.
  if (state !== null) return;
  history.replaceState({}, "");
  if (location.hash.includes("=")) scrollToView();
};
onresize = () => getAvailableWidth() !== renderedWidth && !matchMedia("print").matches && renderCard();
onbeforeprint = () => {
  for (const verdict of document.querySelectorAll("details")) verdict.open = true;
  renderCard(PRINT_WIDTH);
  for (const table of card.querySelectorAll("table")) {
    table.style.zoom = Math.min(1, PRINT_WIDTH / parseFloat(table.style.width));
  }
};
onafterprint = () => renderCard();

getElement("static-card").remove();
for (const element of document.querySelectorAll("#explorer, .enlarge")) element.hidden = false;
history.replaceState({}, "");
renderCard();
if (location.hash.includes("=")) scrollToView();
