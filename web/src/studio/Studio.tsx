/** Workflow Studio. It knows of its surroundings only through `host`, so the editor's extension shows the same code. */

import { Button, Switch, TextField } from "@radix-ui/themes";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { CircleAlert, Sparkles, Workflow as Icon, X } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { answer, api } from "../api/client";
import { useChoices, useWorkers } from "../api/lists";
import type { Project, Schema } from "../api/types";
import { Choose, Field } from "../ui/fields";
import { count } from "../ui/format";
import { Empty, Problem, QUIET, Tool } from "../ui/parts";
import { Canvas } from "./Canvas";
import { type Editor, editorOf } from "./editor";
import { Palette } from "./Palette";
import { plan } from "./PlanDialog";
import { useRun } from "./run";
import { type Links, RunApprovals, RunSummary, TaskProgress } from "./RunPanel";
import "./studio.css";
import { TaskEditor } from "./TaskEditor";
import { Toolbar, useTemplates } from "./Toolbar";
import { idOf, text, titleOf, type Workflow } from "./workflow";

const SETTLE_MS = 150;

function useValidation(workflow: Workflow) {
  const [settled, setSettled] = useState(workflow);
  useEffect(() => {
    const timer = setTimeout(setSettled, SETTLE_MS, workflow);
    return () => clearTimeout(timer);
  }, [workflow]);
  const validation = useQuery({
    queryKey: ["validation", settled],
    queryFn: () => answer(api.POST("/api/workflows/validate", { body: { workflow: settled } })),
    enabled: settled.tasks.length > 0,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  return (workflow.tasks.length && validation.data) || { problems: [], notes: [] };
}

export function Studio({ project, links = {} }: { project: Project; links?: Links }) {
  const editor = editorOf(project);
  const { workflow, selected = -1 } = editor.use();
  const { run, locked, error } = useRun(editor);
  const { problems, notes } = useValidation(workflow);
  const progress = useMemo(() => new Map(run?.tasks.map((task) => [task.id, task])), [run]);
  const task = workflow.tasks[selected];
  const record = task && progress.get(idOf(task));
  return (
    <div className="studio">
      <Toolbar editor={editor} run={run} locked={locked} valid={!problems.length} />
      <Palette editor={editor} locked={locked} />
      <div className="canvas">
        <ReactFlowProvider>
          <Canvas
            editor={editor}
            locked={locked}
            progress={progress}
            wrong={new Set(problems.map((each) => each.task))}
          />
        </ReactFlowProvider>
        {!workflow.tasks.length && <Blank editor={editor} />}
      </div>
      <section className="inspector nokey" aria-label="Details" tabIndex={0}>
        <Problem error={error} />
        {run && locked && <RunApprovals run={run} />}
        {task ? (
          <>
            <header className="buttons">
              <h2 className="grows clip">{titleOf(task)}</h2>
              <Tool icon={X} label="Close the task" onClick={() => editor.select()} />
            </header>
            {run && record && <TaskProgress run={run} task={record} links={links} />}
            <TaskEditor
              key={selected}
              editor={editor}
              index={selected}
              task={task}
              locked={locked}
              problems={problems.filter((each) => each.task === idOf(task))}
            />
          </>
        ) : (
          <>
            {run && <RunSummary editor={editor} run={run} links={links} />}
            {!locked && <Settings editor={editor} notes={notes} />}
          </>
        )}
      </section>
      <Problems editor={editor} problems={problems} />
    </div>
  );
}

function Blank({ editor }: { editor: Editor }) {
  const templates = useTemplates(editor).map(({ label, act }) => (
    <Button key={label} {...QUIET} onClick={act}>
      {label}
    </Button>
  ));
  const planning = (
    <Button key="plan" {...QUIET} onClick={() => plan(editor)}>
      <Sparkles size={13} /> Plan from a goal
    </Button>
  );
  return (
    <Empty icon={Icon} title="Drag a worker here to make a task" actions={[planning, ...templates]}>
      Drop a QC agent on a task to have it reviewed, and draw an edge from one task to the next. Or start from one of
      these.
    </Empty>
  );
}

function Settings({ editor, notes }: { editor: Editor; notes: string[] }) {
  const { workflow, options } = editor.use();
  const choices = useChoices(editor.project).data;
  const offered = useWorkers().data?.flatMap(({ agents }) => agents) ?? [];
  const here = choices?.default_agent ? `Yours (${choices.default_agent})` : "None is installed";
  const set = (some: Partial<typeof options>) => editor.use.setState({ options: { ...options, ...some } });
  return (
    <div className="form">
      <h2>Workflow</h2>
      <Field label="Name">
        {(control) => (
          <TextField.Root
            {...control}
            value={text(workflow.name)}
            onChange={({ target }) => editor.edit((old) => ({ ...old, name: target.value }), "name")}
          />
        )}
      </Field>
      <Field label="Default agent" help="For the tasks that name none.">
        {(control) => (
          <Choose
            {...control}
            none={options.distributed ? "The default" : here}
            value={options.agent}
            options={options.distributed ? [...new Set(offered)] : (choices?.agents ?? [])}
            onChange={(agent) => set({ agent })}
          />
        )}
      </Field>
      <Field label="Tasks at once">
        {(control) => (
          <TextField.Root
            {...control}
            type="number"
            min={1}
            placeholder="Default"
            value={options.jobs}
            onChange={({ target }) => set({ jobs: target.value })}
          />
        )}
      </Field>
      <Field label="Run on workers" help="The tasks' code travels through the project's git remote.">
        {(control) => (
          <Switch
            {...control}
            checked={options.distributed ?? false}
            onCheckedChange={(distributed) => set({ distributed })}
          />
        )}
      </Field>
      {notes.map((note) => (
        <p key={note} className="note">
          {note}
        </p>
      ))}
    </div>
  );
}

function Problems({ editor, problems }: { editor: Editor; problems: Schema<"Problem">[] }) {
  if (!problems.length) return null;
  const select = (id: string | null) =>
    editor.select(editor.use.getState().workflow.tasks.findLastIndex((task) => idOf(task) === id));
  return (
    <div className="problems" role="group" aria-label={count(problems.length, "problem")}>
      {problems.map(({ task, field, message }, index) => (
        <button key={index} className="item" onClick={() => select(task)}>
          <CircleAlert size={14} className="removed" />
          <strong>{[task, field].filter(Boolean).join(", ")}</strong> <span>{message}</span>
        </button>
      ))}
    </div>
  );
}
