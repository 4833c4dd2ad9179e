/** The execution that Studio shows. Each of its events has its state read again; nothing polls. */

import { useEffect } from "react";
import { answer, api, Refusal } from "../api/client";
import { host } from "../api/host";
import { queries, useLive } from "../api/live";
import type { Schema } from "../api/types";
import type { Editor } from "./editor";
import { nameOf } from "./files";
import { text } from "./workflow";

export type Run = Schema<"ExecutionState">;

export const about = (id: string) => ({ params: { path: { id } } });

export async function execute(editor: Editor) {
  const { workflow, source, options } = editor.use.getState();
  const body = {
    project: editor.project.path,
    workflow,
    name: source ? nameOf(source.file) : "",
    agent: options.agent || null,
    jobs: Number(options.jobs) || null,
    distributed: options.distributed ?? false,
  };
  editor.use.setState({ starting: true });
  try {
    const { executionId, notes } = await answer(api.POST("/api/execute-workflow", { body }));
    editor.use.setState({ execution: executionId, selected: undefined });
    notes.forEach((note) => host.notify("info", note));
  } finally {
    editor.use.setState({ starting: false });
  }
}

export async function steer(act: "cancel" | "retry", id: string) {
  await answer(api.POST(`/api/${act}-execution/{id}`, about(id)));
  await queries.invalidateQueries({ queryKey: ["execution", id] });
}

const PHASES = ["worker-start", "worker-complete", "qc-start", "qc-complete"].map((name) => `execution.${name}`);

export function useRun(editor: Editor): { run?: Run; locked: boolean; error: Error | null } {
  const id = editor.use((state) => state.execution) ?? "";
  const starting = editor.use((state) => state.starting) ?? false;
  const read = () => answer(api.GET("/api/execution-state/{id}", about(id)));
  const { data, error } = useLive(["execution", id], read, ({ subject }) => subject === id, Boolean(id));
  useEffect(() => {
    if (error instanceof Refusal && error.status === 404) editor.use.setState({ execution: undefined });
  }, [editor, error]);
  useEffect(
    () =>
      host.listen({
        events(events) {
          for (const { kind, data } of events.filter(({ subject }) => subject === id)) {
            if (PHASES.includes(kind)) host.notify("progress", `${text(data.taskTitle)}: ${text(data.message)}`);
            if (kind === "execution.execution-complete") {
              const summary = `The workflow has ${text(data.status).replace("cancelled", "been cancelled")}`;
              host.notify(
                data.status === "failed" ? "error" : "info",
                summary,
                `${text(data.successful)} of ${text(data.total)} tasks completed.`,
              );
            }
          }
        },
      }),
    [id],
  );
  return { run: data, locked: starting || (Boolean(id) && !error && (!data || data.status === "running")), error };
}
