import { Button, Grid, SegmentedControl, TextArea, TextField } from "@radix-ui/themes";
import { useMutation } from "@tanstack/react-query";
import { type ChangeEvent, useState } from "react";
import { answer, api, explain, named } from "../api/client";
import { useChoices } from "../api/lists";
import { report, useAction } from "../api/live";
import type { Project } from "../api/types";
import { linkTo, navigate } from "../shell/places";
import { usePreferences } from "../shell/preferences";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Field } from "../ui/fields";
import { keepUnsent } from "../ui/unsent";
import { tell } from "./actions";
import { chooseFolder } from "./FolderBrowser";
import { Readiness } from "./Readiness";
import { useTraits } from "./Traits";

export function createMinion(project: Project) {
  void show((close) => <CreateMinion project={project} close={close} />);
}

function CreateMinion({ project, close }: { project: Project; close: Close<never> }) {
  const choices = useChoices(project);
  const { traits, fields } = useTraits(project);
  const [form, setForm] = useState({
    name: "",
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
  const directory = form.where === "directory" ? form.directory.trim() : "";

  const checking = useMutation({
    mutationFn: (path: string) =>
      answer(api.GET("/api/directory", { params: { query: { project: project.path, path } } })),
  });
  const wrongDirectory = checking.variables === directory && checking.error && explain(checking.error);
  const creating = useAction(async () => {
    if (directory && !(await checking.mutateAsync(directory).catch(() => undefined))) return;
    const body = {
      project: project.path,
      name: form.name.trim(),
      ...traits,
      capabilities: form.capabilities.split(",").flatMap((word) => word.trim() || []),
      worktree: form.where === "worktree",
      working_directory: directory || null,
    };
    const minion = await answer(api.POST("/api/minions", { body }));
    usePreferences.setState({ worktrees: body.worktree });
    tell(minion.notes);
    const task = { ...named(minion.id), body: { text: form.task } };
    try {
      if (form.task.trim()) await answer(api.POST("/api/minions/{name}/send", task));
    } catch (error) {
      keepUnsent(minion.id, form.task); // its page then has it, ready to send again
      report(error as Error);
    }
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
        {fields}
      </Grid>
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
