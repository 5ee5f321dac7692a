"""Format the references of the Python API, the commands and the recipe's keys as Markdown."""

import ast
import inspect
import json
import re
import textwrap

import typer.main

import scorecards
import verify
from verify.cli import app
from verify.recipe.regions import RegionDefinition, WeightFileConfig

GENERATED_NOTE = "This page is generated from the code by `python docs/generate.py`."
DOCSTRING_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Yields|Raises|Examples?|References?):\n", re.MULTILINE
)
MAX_SIGNATURE_LENGTH = 84
# The sections that are not named after the key at which their model first occurs.
SECTIONS_BY_MODEL = {
    "SourceConfig": "source",
    "Blend": "blend",
    "StoredClimatologyConfig": "stored_climatology",
    "RegionDefinition": "region",
    "WeightFileConfig": "weights",
}
# The keys that custom validators parse, whose types the JSON Schema does not describe.
TYPES_BY_KEY = {
    "metrics": "list of [metrics](metric-reference.md)",
    "regions": "list of string or {name: [region keys](#region)}",
    "weights": "string or [weights keys](#weights)",
}


def join_lines(text):
    return " ".join(text.split())


def format_table(headings, rows):
    lines = ["| " + " | ".join(join_lines(cell).replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines])


def format_signature(name, function):
    """Return the signature as it is in the source, which does not depend on the Python version."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    definition.args.args = [argument for argument in definition.args.args if argument.arg != "self"]
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    returns = ast.unparse(definition.returns).strip("'") if definition.returns else "None"
    signature = f"{name}({ast.unparse(definition.args)})" + ("" if returns == "None" else f" -> {returns}")
    lines = textwrap.fill(signature, MAX_SIGNATURE_LENGTH, subsequent_indent="    ")
    return f"```text\n{lines}\n```"


def format_docstring(documented_object):
    """Convert a docstring in Google's style to Markdown."""
    summary, *parts = DOCSTRING_SECTION.split(inspect.cleandoc(documented_object.__doc__ or ""))
    blocks = [summary.strip()]
    for heading, indented_body in zip(parts[::2], parts[1::2], strict=True):
        body = textwrap.dedent(indented_body).strip()
        if heading in ("Args", "Attributes"):
            entries = (entry.partition(":") for entry in re.split(r"\n(?=\S)", body))
            rows = [(f"`{name}`", meaning) for name, _, meaning in entries]
            blocks.append(format_table(["Argument" if heading == "Args" else "Attribute", "Meaning"], rows))
        elif heading.startswith("Example"):
            blocks.append(f"```{'pycon' if body.startswith('>>>') else 'python'}\n{body}\n```")
        elif heading == "Raises":
            entries = (join_lines(entry).partition(": ") for entry in re.split(r"\n(?=\S)", body))
            blocks += [f"**Raises `{error}`:** {cause}" for error, _, cause in entries]
        else:
            blocks.append(f"**{heading}:** {join_lines(body)}")
    return "\n\n".join(filter(None, blocks))


def iter_class_blocks(name, public_class):
    bases = [base for base in public_class.__mro__ if base.__module__.startswith("verify.")]
    members = {key: member for base in reversed(bases) for key, member in vars(base).items()}
    if "__init__" in vars(public_class):
        yield format_signature(name, members["__init__"])
    yield from map(format_docstring, bases)
    properties = []
    for member_name, member in sorted(members.items()):
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        if getter and getter.__doc__ and not member_name.startswith("_"):
            properties.append((f"`{member_name}`", inspect.getdoc(getter).split("\n\n")[0]))
    if properties:
        yield format_table(["Property", "Meaning"], properties)
    for member_name, member in sorted(members.items()):
        if inspect.isfunction(member) and member.__doc__ and not member_name.startswith("_"):
            yield f"#### `{public_class.__name__}.{member_name}`"
            yield format_signature(member_name, member)
            yield format_docstring(member)


def format_api_reference():
    blocks = ["# Python API", f"{GENERATED_NOTE} [Python](python.md) is an overview with examples."]
    for package in (verify, scorecards):
        blocks.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            member, qualified_name = getattr(package, name), f"{package.__name__}.{name}"
            blocks.append(f"### `{qualified_name}`")
            if inspect.isclass(member):
                blocks += iter_class_blocks(qualified_name, member)
            else:
                blocks += [format_signature(qualified_name, member), format_docstring(member)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def iter_commands(name, command):
    if not hasattr(command, "commands"):
        yield name, command
        return
    for subcommand_name, subcommand in command.commands.items():
        yield from iter_commands(f"{name} {subcommand_name}", subcommand)


def format_argument_name(parameter):
    name = (parameter.metavar or parameter.name.upper()).removesuffix("...")
    return name if parameter.nargs == 1 else f"{name}..."


def format_parameter_row(parameter):
    if parameter.param_type_name == "argument":
        label = f"`{format_argument_name(parameter)}`"
    else:
        value = "" if parameter.is_flag or parameter.count else f" {parameter.metavar or 'VALUE'}"
        label = ", ".join(f"`{option}{value}`" for option in (*parameter.opts, *parameter.secondary_opts))
    default = "required" if parameter.required else f"`{parameter.default}`" if parameter.default else ""
    return label, parameter.help or "", default


def format_command_reference():
    blocks = [
        "# Commands",
        f"{GENERATED_NOTE} `wxverify COMMAND --help` prints the same information, and "
        "[Outputs](outputs.md#exit-status) lists the exit statuses.",
    ]
    for name, command in iter_commands("wxverify", typer.main.get_command(app)):
        arguments = [
            format_argument_name(item) for item in command.params if item.param_type_name == "argument"
        ]
        blocks += [
            f"## {name}",
            f"```text\n{' '.join([name, *arguments, '[OPTIONS]'])}\n```",
            inspect.cleandoc(command.help),
            format_table(
                ["Argument or option", "Meaning", "Default"], map(format_parameter_row, command.params)
            ),
        ]
    return "\n\n".join(blocks) + "\n"


def iter_alternatives(schema):
    """Yield the alternatives of a JSON schema, without null and the catch-all for short forms."""
    if "anyOf" in schema:
        for alternative in schema["anyOf"]:
            yield from iter_alternatives(alternative)
    elif schema.get("type") not in ("null", ["string", "number", "boolean", "array"]):
        yield schema


def format_value_type(schema, key_path, paths_by_model):
    """Describe the values of a key, and record the key path at which each nested model first occurs."""
    descriptions = []
    for alternative in iter_alternatives(schema):
        value_type = alternative.get("type")
        if "$ref" in alternative:
            model = alternative["$ref"].rpartition("/")[2]
            section = paths_by_model.setdefault(model, key_path)
            descriptions.append(f"[{section} keys](#{section.replace('.', '')})")
        elif choices := alternative.get("enum"):
            descriptions.append(" / ".join(f"`{choice}`" for choice in choices))
        elif value_type == "array":
            item_type = format_value_type(alternative.get("items", {}), key_path, paths_by_model)
            descriptions.append(f"list of {item_type}" if item_type else "list")
        elif value_type == "object":
            values = alternative.get("additionalProperties")
            item_type = isinstance(values, dict) and format_value_type(values, key_path, paths_by_model)
            descriptions.append(f"{{name: {item_type}}}" if item_type else "mapping")
        elif value_type:
            descriptions.append("string" if isinstance(value_type, list) else value_type)
    listed = [text.removeprefix("list of ") for text in descriptions if text.startswith("list of ")]
    return " or ".join(
        dict.fromkeys(text for text in descriptions if not any(text in item for item in listed))
    )


def format_key_table(model_schema, prefix, paths_by_model):
    rows = []
    for key, schema in sorted(model_schema["properties"].items()):
        value_type = TYPES_BY_KEY.get(prefix + key) or format_value_type(schema, prefix + key, paths_by_model)
        default = schema.get("default")
        default_text = "" if default in (None, [], {}, "") else f"`{json.dumps(default, ensure_ascii=False)}`"
        if prefix + key == "regions":
            default_text = "`all`"
        if key in model_schema.get("required", ()):
            default_text = "required"
        rows.append((f"`{key}`", value_type, default_text.replace('"', ""), schema.get("description", "")))
    return format_table(["Key", "Type", "Default", "Description"], rows)


def format_recipe_reference(schema):
    paths_by_model = dict(SECTIONS_BY_MODEL)
    definitions = dict(schema["$defs"])
    for model in (RegionDefinition, WeightFileConfig):
        model_schema = model.model_json_schema()
        definitions |= {model.__name__: model_schema} | model_schema.get("$defs", {})
    blocks = [
        "# Recipe schema",
        f"{GENERATED_NOTE} It lists the type and default of every key. [The recipe](recipe.md) explains "
        "the keys, and the [metric reference](metric-reference.md) lists the settings of each metric. A "
        "single value is accepted where a list is expected. For completion and validation in an editor, "
        "use the JSON Schema `recipes/recipe.schema.json`.",
        "## Top level",
        format_key_table(schema, "", paths_by_model),
    ]
    sections = {}
    # Formatting a model can reveal further nested models.
    while pending := [
        (model, path) for model, path in paths_by_model.items() if (path, model) not in sections
    ]:
        for model, path in pending:
            definition = definitions[model]
            table = format_key_table(definition, f"{path}.", paths_by_model)
            sections[path, model] = [f"## {path}", definition.get("description"), table]
    blocks += [block for key in sorted(sections) for block in sections[key] if block]
    return "\n\n".join(blocks) + "\n"
