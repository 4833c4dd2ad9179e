/** `minionry run`: a minion and a worktree for each task, all at once. */

import { Grid, TextArea } from "@radix-ui/themes";
import { useState } from "react";
import { toast } from "sonner";
import { answer, api, Refusal } from "../api/client";
import { useChoices } from "../api/lists";
import { useAction } from "../api/live";
import type { Project, Schema } from "../api/types";
import { navigate, pageOf } from "../shell/places";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Field, Tick } from "../ui/fields";
import { count, sentence } from "../ui/format";
import { unsent, useUnsent } from "../ui/unsent";
import { Readiness } from "./Readiness";
import { useTraits } from "./Traits";

const FEWEST_FIELDS = 2;
const CARRY = "Carry my uncommitted changes";

const tasksIn = (draft: string) => JSON.parse(draft || "[]") as string[];
const isTask = (text: string) => text.trim() !== "";

export function runTasks(project: Project) {
  void show((close) => <RunTasks project={project} close={close} />);
}

function announce({ jobs, notes }: Schema<"Run">) {
  const started = jobs.filter(({ turn }) => turn);
  const all = new Set([...notes, ...started.flatMap(({ workspace }) => workspace?.notes ?? [])]);
  toast(`Started ${count(started.length, "minion")}`, {
    description: [...all].map((note) => <p key={note}>{sentence(note.replace("--with-changes", `"${CARRY}"`))}</p>),
    duration: all.size ? 20_000 : undefined,
  });
}

function RunTasks({ project, close }: { project: Project; close: Close<never> }) {
  const { traits, fields } = useTraits(project);
  const choices = useChoices(project);
  const [with_changes, setWithChanges] = useState(false);
  const key = `run ${project.id}`;
  const [draft, setDraft] = useUnsent(key);
  const typed = tasksIn(draft);
  const prompts = typed.filter(isTask);
  // The last field is always empty, so Tab leads on to another task.
  const length = Math.max(FEWEST_FIELDS, typed.length + Number(Boolean(typed.at(-1))));
  const shown = Array.from({ length }, (_, index) => typed[index] ?? "");

  const running = useAction(async () => {
    const run = await answer(
      api.POST("/api/runs", { body: { project: project.path, prompts, with_changes, ...traits } }),
    );
    announce(run);
    // Those that started go, so that another try starts none twice. A dialog opened meanwhile may have added others.
    const left = tasksIn(unsent(key)).filter(isTask);
    prompts.forEach((prompt, index) => {
      if (run.jobs[index]?.turn && left.includes(prompt)) left.splice(left.indexOf(prompt), 1);
    });
    setDraft(JSON.stringify(left));
    const refused = run.jobs.filter(({ turn }) => !turn);
    if (refused.length) {
      const each = (part: "error" | "hint") => [...new Set(refused.flatMap((job) => job[part] ?? []))].join("\n");
      throw new Refusal(
        `${refused.length} of ${count(prompts.length, "task")} did not start: ${each("error")}`,
        each("hint"),
      );
    }
  }, true);

  function showThem() {
    close();
    navigate(pageOf(project.id));
  }

  return (
    <FormDialog
      title="Run tasks"
      description="Each gets a minion and a worktree of its own, and all start at once."
      width={600}
      action={prompts.length ? `Run ${count(prompts.length, "task")}` : "Run"}
      submit={() => running.mutate(undefined, { onSuccess: showThem })}
      busy={running.isPending}
      doing="Setting up the workspaces…"
      disabled={!prompts.length}
      error={running.error ?? choices.error}
      close={close}
    >
      {shown.map((prompt, index) => (
        <Field key={index} label={`Task ${index + 1}`} help={index === length - 1 ? "Empty ones are left out." : ""}>
          {(control) => (
            <TextArea
              {...control}
              className="task"
              readOnly={running.isPending}
              value={prompt}
              onChange={({ target }) => setDraft(JSON.stringify(shown.with(index, target.value)))}
            />
          )}
        </Field>
      ))}
      <Grid columns={{ initial: "1", xs: "2" }} gap="3">
        {fields}
      </Grid>
      <Tick label={CARRY} checked={with_changes} onChange={setWithChanges} />
      <Readiness project={project} />
    </FormDialog>
  );
}
