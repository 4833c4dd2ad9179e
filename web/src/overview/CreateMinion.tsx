import { Button, Grid, SegmentedControl, TextArea, TextField } from "@radix-ui/themes";
import { type ChangeEvent, useState } from "react";
import { answer, api, explain, named } from "../api/client";
import { useChoices, useOffer, useRoles } from "../api/lists";
import { report, useAction } from "../api/live";
import type { Project, Schema } from "../api/types";
import { linkTo, navigate } from "../shell/places";
import { usePreferences } from "../shell/preferences";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Choose, Field } from "../ui/fields";
import { tell } from "./actions";
import { chooseFolder } from "./FolderBrowser";
import { Readiness } from "./Readiness";

const OWN_WORDS = "/own";
const PERMISSIONS = [
  { value: "ask", label: "Ask for everything" },
  { value: "edits", label: "Edit files freely" },
  { value: "all", label: "Do anything" },
];

export function createMinion(project: Project) {
  void show((close) => <CreateMinion project={project} close={close} />);
}

function CreateMinion({ project, close }: { project: Project; close: Close<never> }) {
  const choices = useChoices(project);
  const roles = useRoles(project);
  const [form, setForm] = useState({
    name: "",
    role: "",
    instructions: "",
    agent: "",
    model: "",
    permissions: "",
    capabilities: "",
    task: "",
    where: project.git_directory && usePreferences.getState().worktrees ? "worktree" : "project",
    directory: "",
  });
  const set = (field: keyof typeof form) => (value: string) => setForm((old) => ({ ...old, [field]: value }));
  const text = (field: keyof typeof form) => ({
    value: form[field],
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => set(field)(event.target.value),
  });
  const agent = form.agent || choices.data?.default_agent || "";
  const models = useOffer(project.id, agent).data?.models ?? [];
  const model = models.find(({ id }) => id === form.model)?.id ?? "";
  const directory = form.where === "directory" ? form.directory.trim() : "";

  const checking = useAction(
    (path: string) => answer(api.GET("/api/directory", { params: { query: { project: project.path, path } } })),
    true,
  );
  const wrongDirectory = checking.variables === directory && checking.error && explain(checking.error);
  const creating = useAction(async () => {
    if (directory && !(await checking.mutateAsync(directory).catch(() => undefined))) return;
    const body = {
      project: project.path,
      name: form.name.trim(),
      role: form.role === OWN_WORDS ? form.instructions : form.role,
      agent: agent || null,
      model: model || null,
      permissions: (form.permissions || null) as Schema<"Permissions"> | null,
      capabilities: form.capabilities.split(",").flatMap((word) => word.trim() || []),
      worktree: form.where === "worktree",
      working_directory: directory || null,
    };
    const minion = await answer(api.POST("/api/minions", { body }));
    usePreferences.setState({ worktrees: body.worktree });
    tell(minion.notes);
    const task = { ...named(minion.id), body: { text: form.task } };
    if (form.task.trim()) await answer(api.POST("/api/minions/{name}/send", task)).catch(report);
    close();
    navigate(linkTo("minion", minion));
  }, true);

  async function browse() {
    const start = directory && !wrongDirectory ? directory : project.path;
    const chosen = await chooseFolder({
      title: "Where should it work?",
      start,
      project,
      worktrees: choices.data?.worktrees,
    });
    if (chosen) setForm((old) => ({ ...old, where: "directory", directory: chosen }));
  }

  return (
    <FormDialog
      title="Create minion"
      width={600}
      action="Create"
      submit={creating.mutate}
      busy={creating.isPending}
      doing={form.where === "worktree" ? "Setting up its workspace…" : undefined}
      error={creating.error ?? choices.error}
      close={close}
    >
      <Grid columns={{ initial: "1", xs: "2" }} gap="3">
        <Field label="Name">
          {(control) => <TextField.Root {...control} {...text("name")} required autoComplete="off" />}
        </Field>
        <Field label="Role" error={roles.error?.message}>
          {(control) => (
            <Choose
              {...control}
              value={form.role}
              onChange={set("role")}
              none="None"
              options={[
                ...(roles.data ?? []).map(({ id, name }) => ({ value: id, label: name })),
                { value: OWN_WORDS, label: "In my own words" },
              ]}
            />
          )}
        </Field>
        <Field
          label="Agent"
          help={
            agent ? "" : choices.data?.problem ? "No coding agent is installed. With shell, a task is a command." : ""
          }
        >
          {(control) => (
            <Choose
              {...control}
              value={agent}
              onChange={set("agent")}
              none={agent ? undefined : "Choose"}
              options={choices.data?.agents ?? []}
            />
          )}
        </Field>
        <Field label="Permissions">
          {(control) => (
            <Choose
              {...control}
              value={form.permissions || (choices.data?.permissions ?? "")}
              onChange={set("permissions")}
              options={PERMISSIONS}
            />
          )}
        </Field>
        {models.length > 0 && (
          <Field label="Model">
            {(control) => (
              <Choose
                {...control}
                value={model}
                onChange={set("model")}
                none="The agent's default"
                options={models.map(({ id, name }) => ({ value: id, label: name }))}
              />
            )}
          </Field>
        )}
      </Grid>
      {form.role === OWN_WORDS && (
        <Field label="Instructions">
          {(control) => <TextArea {...control} {...text("instructions")} rows={3} resize="vertical" />}
        </Field>
      )}
      <Field label="Capabilities" help="With commas between them. Other minions find it by these.">
        {(control) => <TextField.Root {...control} {...text("capabilities")} />}
      </Field>
      <div className="field">
        <label id="where">Where it works</label>
        <SegmentedControl.Root aria-labelledby="where" value={form.where} onValueChange={set("where")}>
          <SegmentedControl.Item value="project">The project</SegmentedControl.Item>
          {project.git_directory && <SegmentedControl.Item value="worktree">A new worktree</SegmentedControl.Item>}
          <SegmentedControl.Item value="directory">A directory</SegmentedControl.Item>
        </SegmentedControl.Root>
      </div>
      {form.where === "worktree" ? (
        <>
          <p className="note">
            It gets a branch of its own, from the commit that is checked out. Your files stay as they are.
          </p>
          <Readiness project={project} />
        </>
      ) : (
        <Field
          label="Working directory"
          help="Left empty, it is the project's directory."
          error={wrongDirectory && `${wrongDirectory.message}: ${wrongDirectory.hint}`}
        >
          {(control) => (
            <div className="buttons">
              <TextField.Root
                {...control}
                className="grows"
                placeholder={project.path}
                value={form.where === "directory" ? form.directory : ""}
                onChange={({ target }) => setForm({ ...form, directory: target.value, where: "directory" })}
                onBlur={() => directory && directory !== checking.variables && checking.mutate(directory)}
              />
              <Button type="button" variant="soft" color="gray" onClick={() => void browse()}>
                Browse
              </Button>
            </div>
          )}
        </Field>
      )}
      <Field label="First task">
        {(control) => <TextArea {...control} {...text("task")} rows={3} resize="vertical" placeholder="Optional" />}
      </Field>
    </FormDialog>
  );
}
