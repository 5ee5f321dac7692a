// The blinded page: records marks and comments, keeps drafts, and saves the answers as a file.
"use strict";
const form = document.querySelector("form");
const sections = [...form.querySelectorAll("section")];
const pageId = form.dataset.page;
// The draft of this tab is in sessionStorage, which survives a reload and which no other tab reads.
// A backup in localStorage outlives the tab, and is restored only on request.
const backupPrefix = `${pageId}:`;
const backupKey = `${backupPrefix}${Date.now()}-${Math.random()}`;

const listForecasts = (section) => [...section.querySelectorAll("[data-letter]")];
const isComplete = (section) => listForecasts(section).every((forecast) => forecast.querySelector(":checked"));
const showWarning = (text) => (form.querySelector("[role=alert]").textContent = text);

function readAnswer(section) {
  const answer = { marks: {}, comments: {} };
  for (const forecast of listForecasts(section)) {
    const mark = forecast.querySelector(":checked");
    if (mark) answer.marks[forecast.dataset.letter] = Number(mark.value);
    answer.comments[forecast.dataset.letter] = forecast.querySelector("[type=text]").value;
  }
  return answer;
}

function renderProgress() {
  for (const section of sections) section.classList.toggle("done", isComplete(section));
  const text = `${sections.filter(isComplete).length} of ${sections.length} cases done`;
  form.querySelector("[role=status]").textContent = text;
}

// Run `action`, which uses web storage. If the browser denies storage, the page works without drafts.
function tryStorage(action) {
  try {
    action();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

function storeDraft() {
  const entries = [...new FormData(form)].filter(([, value]) => value);
  if (!entries.length) return deleteDraft();
  const draft = JSON.stringify({ backupKey, entries, doneCount: sections.filter(isComplete).length });
  sessionStorage.setItem(pageId, draft);
  localStorage.setItem(backupKey, draft);
}

function deleteDraft() {
  sessionStorage.removeItem(pageId);
  localStorage.removeItem(backupKey);
}

function handleChange() {
  document.getElementById("drafts").replaceChildren();
  showWarning("");
  renderProgress();
  tryStorage(storeDraft);
}

function restoreDraft(draft) {
  for (const [name, value] of draft.entries) form.elements[name].value = value;
  localStorage.removeItem(draft.backupKey);
  handleChange();
}

function offerBackups() {
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith(backupPrefix))) {
    const draft = JSON.parse(localStorage.getItem(key));
    const rater = new Map(draft.entries).get("rater") ?? "an unnamed rater";
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.textContent = `Resume the draft of ${rater} (${draft.doneCount} of ${sections.length} cases)`;
    button.onclick = () => restoreDraft(draft);
    document.getElementById("drafts").append(button);
  }
}

function saveAnswers() {
  if (!form.reportValidity()) return;
  const rater = form.elements.rater.value.trim();
  const answers = { page: pageId, rater, saved: new Date().toISOString(), cases: sections.map(readAnswer) };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(answers, null, 1)], { type: "application/json" }));
  link.download = `answers-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  link.click();
  const incomplete = sections.flatMap((section, index) => (isComplete(section) ? [] : [index + 1]));
  if (!incomplete.length) return tryStorage(deleteDraft);
  showWarning(
    `The saved file is incomplete. A case counts only if every forecast has a mark, and marks are missing ` +
      `in ${incomplete.length > 1 ? "cases" : "case"} ${incomplete.join(", ")}. You can continue and save again.`,
  );
}

function clearForm() {
  if (!confirm("Clear the name and all answers? Answers that you have not saved are lost.")) return;
  form.reset();
  handleChange();
}

for (const forecast of sections.flatMap(listForecasts)) {
  forecast.querySelector("button").onclick = () => {
    for (const mark of forecast.querySelectorAll("[type=radio]")) mark.checked = false;
    handleChange();
  };
}
form.oninput = handleChange;
form.onsubmit = (event) => event.preventDefault();
document.getElementById("save").onclick = saveAnswers;
document.getElementById("clear").onclick = clearForm;
tryStorage(() => {
  const draft = JSON.parse(sessionStorage.getItem(pageId));
  if (draft) restoreDraft(draft);
  else offerBackups();
});
renderProgress();
