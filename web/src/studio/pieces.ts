/** What the palette offers, and what becomes of a piece that is put on the canvas. */

import { host } from "../api/host";
import type { Schema } from "../api/types";
import type { Editor } from "./editor";
import { isTransformer, type Point, type Task, withFields, withTask, type Workflow } from "./workflow";

export const DRAGGED = "application/x-minionry-piece";

export interface Piece {
  kind: "worker" | "shell" | "transformer" | "qc";
  name: string;
  about: string;
  fields: Task;
}

const SCRIPT = 'def transform(input):\n    return "\\n".join(task["workerOutput"] or "" for task in input["tasks"])\n';

export const PLAIN: Piece[] = [
  { kind: "worker", name: "Worker", about: "An agent without a role", fields: {} },
  { kind: "shell", name: "Command", about: "Its prompt is a command", fields: { agent: "shell" } },
  {
    kind: "transformer",
    name: "Transformer",
    about: "A script that reshapes other tasks' outputs",
    fields: { title: "Transformer", taskType: "transformer", lambdaLanguage: "python", lambdaScript: SCRIPT },
  },
];

export function partOf({ id, name, description, type }: Schema<"Role">) {
  return { id, name, role: description, type, preamble: id };
}

export function pieceOf(role: Schema<"Role">): Piece {
  return { kind: role.type, name: role.name, about: role.description, fields: { [`${role.type}Agent`]: partOf(role) } };
}

/** A QC agent reviews the task at `onto`. Anything else is a new task. */
export function place(
  editor: Editor,
  piece: Piece,
  onto?: number,
  spot?: { position: Point; pin: (old: Workflow) => Workflow },
) {
  const { tasks } = editor.use.getState().workflow;
  if (piece.kind !== "qc") {
    editor.edit((old) => withTask(spot?.pin(old) ?? old, { ...piece.fields, position: spot?.position }));
    editor.use.setState(({ views }) => ({ selected: tasks.length, views: views + Number(!spot) }));
  } else if (onto === undefined || !tasks[onto] || isTransformer(tasks[onto])) {
    host.notify("info", "A QC agent reviews a worker's task", "Drop it on one, or select one and click the agent.");
  } else {
    editor.edit((old) => withFields(old, onto, piece.fields));
    editor.select(onto);
  }
}
