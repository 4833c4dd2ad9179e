/** Getting workflows into and out of the editor. */

import { answer, api, Refusal } from "../api/client";
import { host } from "../api/host";
import { within } from "../api/lists";
import { queries } from "../api/live";
import type { Schema } from "../api/types";
import { count } from "../ui/format";
import type { Editor } from "./editor";
import { BLANK, exactly, isWorkflow, text, type Workflow } from "./workflow";

const FOLDER = ".minionry/workflows/";

export function nameOf(file: string) {
  return file.replace(FOLDER, "").replace(/\.json$/i, "");
}

export async function mayReplace(editor: Editor) {
  const { unsaved, workflow } = editor.use.getState();
  if (!unsaved || !workflow.tasks.length) return true;
  return host.confirm("Replace what is on the canvas?", "It has changes that are not saved.", "Replace");
}

export async function openDraft(editor: Editor, workflow: unknown) {
  if (!isWorkflow(workflow) || !(await mayReplace(editor))) return false;
  editor.open(workflow, { unsaved: workflow !== BLANK });
  return true;
}

async function load(editor: Editor, file: string) {
  const params = { query: { project: editor.project.path, file } };
  return JSON.parse(
    await answer(api.GET("/api/workflows/load", { params, parseAs: "text" })),
    exactly,
  ) as Schema<"Loaded">;
}

export async function importFile(editor: Editor) {
  const files = await answer(api.GET("/api/workflows", within(editor.project)));
  if (!files.length) {
    return host.notify(
      "info",
      `No workflows found in ${FOLDER} yet`,
      "Make one on the canvas or from a template, and save it.",
    );
  }
  const choices = files
    .map(({ file, taskCount, problemCount }) => ({
      value: file,
      label: nameOf(file),
      detail: count(taskCount, "task") + (problemCount ? `, ${count(problemCount, "problem")}` : ""),
    }))
    .sort((one, other) => one.label.localeCompare(other.label, "en", { numeric: true }));
  const chosen = await host.pickFile(`Import: ${count(files.length, "workflow")}`, choices);
  if (!chosen) return;
  const { workflow, file, version, problems } = await load(editor, chosen);
  if (!isWorkflow(workflow)) throw new Refusal(`${file}: ${problems[0]?.message}`, "correct it in a text editor");
  if (!(await mayReplace(editor))) return;
  editor.open(workflow, { source: { file, version } });
  host.notify("info", `Loaded ${count(workflow.tasks.length, "task")} from ${nameOf(file)}`);
}

export async function openExecution(editor: Editor, id: string) {
  if (editor.use.getState().execution === id) return;
  const { workflow, ...run } = await answer(
    api.GET("/api/execution-state/{id}", { params: { path: { id }, query: { workflow: true } } }),
  );
  if (!isWorkflow(workflow) || !(await mayReplace(editor))) return;
  // The cards are drawn once, with their states. It is read again for the events that have come meanwhile.
  queries.setQueryData(["execution", id], { ...run, workflow: null });
  void queries.invalidateQueries({ queryKey: ["execution", id] });
  editor.open(workflow, { execution: id });
}

async function askName(title: string, proposal: string) {
  const name = (await host.nameFile(title, proposal))?.trim();
  return name && FOLDER + nameOf(name);
}

function adopt(editor: Editor, { file, version }: Schema<"Loaded">, saved?: Workflow) {
  editor.use.setState((state) => ({ source: { file, version }, unsaved: state.unsaved && state.workflow !== saved }));
}

/** `quickly` goes to the open file without a question, unless somebody else has changed that. */
export async function save(editor: Editor, quickly = false) {
  const focused = document.activeElement as HTMLElement | null;
  focused?.blur(); // an id that is being typed counts only from then
  focused?.focus();
  const { workflow, source } = editor.use.getState();
  const proposal = source
    ? nameOf(source.file).replace(".mimir/workflows/", "")
    : text(workflow.name)
        .toLowerCase()
        .replace(/[^\p{L}\p{N}]+/gu, "-");
  const file = quickly && source ? source.file : await askName("Save workflow", proposal);
  if (!file) return;
  const there = await load(editor, file).catch((error: Refusal) =>
    error.status === 404 ? undefined : Promise.reject(error),
  );
  const ours = there?.file === source?.file;
  if (there && !(quickly && ours && there.version === source?.version)) {
    const why = ours && there.version !== source?.version ? "has been changed since you opened it" : "already exists";
    if (!(await host.confirm(`Overwrite ${nameOf(there.file)}?`, `${there.file} ${why}.`, "Overwrite"))) return;
  }
  const body = { project: editor.project.path, file, workflow, version: there?.version };
  const saved = await answer(api.POST("/api/workflows/save", { body }));
  adopt(editor, saved, workflow);
  host.fileSaved(saved.path);
}

/** The editor carries on with the new file. */
export async function moveOrCopy(editor: Editor, file: string, act: "rename" | "duplicate") {
  const to = await askName(
    act === "rename" ? "Rename workflow" : "Duplicate workflow",
    nameOf(file) + (act === "rename" ? "" : "-copy"),
  );
  if (!to) return;
  const made = await answer(api.POST(`/api/workflows/${act}`, { body: { project: editor.project.path, file, to } }));
  editor.use.setState(({ source }) => ({ source: { file: made.file, version: source?.version ?? made.version } }));
  host.notify("info", `${act === "rename" ? "Renamed" : "Duplicated"} as ${made.file}`);
}

export async function remove(editor: Editor, file: string) {
  if (
    !(await host.confirm(`Delete ${nameOf(file)}?`, `${file} is taken out of the project. A copy is kept.`, "Delete"))
  )
    return;
  const { path } = await answer(api.POST("/api/workflows/delete", { body: { project: editor.project.path, file } }));
  editor.open(BLANK);
  host.notify("info", `Deleted ${nameOf(file)}`, `A copy is at ${path}`);
}
