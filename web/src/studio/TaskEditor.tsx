import { Badge, Button, Grid, TextArea, TextField } from "@radix-ui/themes";
import { X } from "lucide-react";
import { useState } from "react";
import { useChoices, useRoles } from "../api/lists";
import type { Schema } from "../api/types";
import { Choose, Field } from "../ui/fields";
import type { Editor } from "./editor";
import { partOf } from "./pieces";
import {
  dependenciesOf,
  idOf,
  isTransformer,
  reviewerOf,
  table,
  type Task,
  text,
  withDependency,
  withFields,
  withId,
  withoutTasks,
  workerOf,
} from "./workflow";

interface Props {
  editor: Editor;
  index: number;
  task: Task;
  locked: boolean;
  problems: Schema<"Problem">[];
}

const NUMBERS = {
  parallelGroup: "Parallel group",
  maxRetries: "Attempts",
  timeout: "Timeout (s)",
  maxToolCalls: "Most tool calls",
  candidates: "Candidates",
};

export function TaskEditor({ editor, index, task, locked, problems }: Props) {
  const roles = useRoles(editor.project).data ?? [];
  const agents = useChoices(editor.project).data?.agents ?? [];
  const workflow = editor.use((state) => state.workflow);
  const set = (fields: Task) =>
    editor.edit((old) => withFields(old, index, fields), `${index} ${Object.keys(fields).join()}`);
  const problem = (name: string) =>
    problems
      .filter(({ field }) => field?.split(/[.[]/)[0] === name)
      .map(({ message }) => message)
      .join("; ");
  const typed = (name: string, parse: (value: string) => unknown = String) => ({
    value: text(task[name]),
    onChange: ({ target }: { target: { value: string } }) =>
      set({ [name]: target.value ? parse(target.value) : undefined }),
  });
  const line = (name: string, label: string, parse?: (value: string) => unknown) => (
    <Field key={name} label={label} error={problem(name)}>
      {(control) => <TextField.Root {...control} {...typed(name, parse)} inputMode={parse && "decimal"} />}
    </Field>
  );
  const area = (name: string, label: string, help: string, code = false, parse?: (value: string) => unknown) => (
    <Field label={label} help={help} error={problem(name)}>
      {(control) => (
        <TextArea {...control} {...typed(name, parse)} className={code ? "code" : undefined} resize="vertical" />
      )}
    </Field>
  );
  const part = (type: "worker" | "qc", label: string, shown: string, plain: string) => (
    <Field label={label} error={problem(`${type}Agent`)}>
      {(control) => (
        <Choose
          {...control}
          none="None"
          disabled={locked}
          value={text(table(task[`${type}Agent`]).preamble) || shown.slice(0, 60)}
          options={roles.filter((role) => role.type === type).map(({ id, name }) => ({ value: id, label: name }))}
          onChange={(id) => {
            const role = roles.find((each) => each.id === id);
            const criteria =
              type === "qc" && !id ? { verificationCriteria: undefined, successCriteria: undefined } : {};
            if (role || !id) set({ [`${type}Agent`]: role && partOf(role), [plain]: undefined, ...criteria });
          }}
        />
      )}
    </Field>
  );
  const lines = (value: string) => value.split("\n");
  // What is not yet a whole number, such as "1.", stays as it was typed.
  const number = (value: string) => (String(Number(value)) === value ? Number(value) : value);
  const shell = task.agent === "shell";
  const shared = (Array.isArray(workflow.lambdas) ? workflow.lambdas : [])
    .map(table)
    .find(({ id }) => text(id) === text(task.lambdaId));

  return (
    <fieldset disabled={locked} className="form" aria-label="Task">
      {line("title", "Title")}
      {isTransformer(task) ? (
        <>
          {shared && !task.lambdaScript ? (
            <Field
              label="Script"
              help={`From the file's lambda ${text(task.lambdaId)}. An edit gives this task a copy of its own.`}
            >
              {(control) => (
                <TextArea
                  {...control}
                  className="code"
                  value={text(shared.script)}
                  onChange={({ target }) =>
                    set({ lambdaScript: target.value, lambdaLanguage: shared.language, lambdaId: undefined })
                  }
                />
              )}
            </Field>
          ) : (
            area(
              "lambdaScript",
              "Script",
              "transform(input) returns the output. With no script, the inputs are joined.",
              true,
            )
          )}
          <Field label="Language" error={problem("lambdaLanguage")}>
            {(control) => (
              <Choose
                {...control}
                disabled={locked || Boolean(shared && !task.lambdaScript)}
                value={
                  text(task.lambdaScript ? task.lambdaLanguage : (shared?.language ?? task.lambdaLanguage)) ||
                  "javascript"
                }
                options={["python", "javascript", "typescript"]}
                onChange={(lambdaLanguage) => set({ lambdaLanguage })}
              />
            )}
          </Field>
        </>
      ) : (
        <>
          {area(
            "prompt",
            shell ? "Command" : "Prompt",
            shell ? "Earlier outputs are files in $MINIONRY_INPUTS." : "Left empty, it is the title.",
            shell,
          )}
          <Grid columns="2" gap="3">
            {part("worker", "Worker", workerOf(task), "agentRoleDescription")}
            <Field label="Agent" error={problem("agent")}>
              {(control) => (
                <Choose
                  {...control}
                  disabled={locked}
                  none="Default"
                  value={text(task.agent)}
                  options={agents}
                  onChange={(agent) => set({ agent: agent || undefined })}
                />
              )}
            </Field>
          </Grid>
          {line("check", "Check command")}
          {part("qc", "QC agent", reviewerOf(task), "qcRole")}
          {area("verificationCriteria", "Criteria", "One on each line. A task that has any is reviewed.", false, lines)}
          {Boolean(task.successCriteria) && area("successCriteria", "Success criteria", "", false, lines)}
        </>
      )}
      <Dependencies {...{ editor, index, task, locked }} error={problem("dependencies")} />
      <Grid columns="2" gap="3">
        <IdField key={idOf(task)} {...{ editor, index, task }} error={problem("id")} />
        {Object.entries(NUMBERS).map(([name, label]) => line(name, label, number))}
      </Grid>
      <Button
        variant="soft"
        color="gray"
        disabled={locked}
        onClick={() => {
          editor.select();
          editor.edit((old) => withoutTasks(old, [index]));
        }}
      >
        Delete task
      </Button>
    </fieldset>
  );
}

/** An id changes only when it is complete: on the way it may be another task's, whose dependents would then follow it. */
function IdField({ editor, index, task, error }: Pick<Props, "editor" | "index" | "task"> & { error: string }) {
  const [id, setId] = useState(idOf(task));
  const taken = editor
    .use((state) => state.workflow)
    .tasks.some((other) => other !== task && idOf(other) === id.trim());
  const commit = () =>
    id.trim() && id.trim() !== idOf(task) && !taken && editor.edit((old) => withId(old, index, id.trim()));
  return (
    <Field label="Id" error={taken ? "Another task has this id." : error}>
      {(control) => (
        <TextField.Root
          {...control}
          value={id}
          onChange={({ target }) => setId(target.value)}
          onBlur={commit}
          onKeyDown={({ key }) => key === "Enter" && commit()}
        />
      )}
    </Field>
  );
}

function Dependencies({ editor, index, task, locked, error }: Omit<Props, "problems"> & { error: string }) {
  const chosen = dependenciesOf(task);
  const others = editor
    .use((state) => state.workflow)
    .tasks.map(idOf)
    .filter((id) => id && id !== idOf(task) && !chosen.includes(id));
  const set = (id: string, present: boolean) => editor.edit((old) => withDependency(old, index, id, present));
  return (
    <Field label="Waits for" error={error}>
      {(control) => (
        <>
          <Choose
            {...control}
            disabled={locked || !others.length}
            value=""
            none="Add a task"
            options={[...new Set(others)]}
            onChange={(id) => id && set(id, true)}
          />
          {chosen.length > 0 && (
            <div className="chips">
              {chosen.map((id, place) => (
                <Badge key={place} asChild color="gray" size="2">
                  <button aria-label={`Do not wait for ${id}`} onClick={() => set(id, false)}>
                    {id} <X size={12} />
                  </button>
                </Badge>
              ))}
            </div>
          )}
        </>
      )}
    </Field>
  );
}
