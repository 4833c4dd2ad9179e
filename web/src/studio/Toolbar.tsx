import { Button } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { ChevronDown, Network, Play, Redo2, RotateCw, Square, Undo2 } from "lucide-react";
import { useHotkeys } from "react-hotkeys-hook";
import { answer, api } from "../api/client";
import { useExecutions } from "../api/lists";
import { report, useAction } from "../api/live";
import { isDialogShown } from "../ui/dialogs";
import { when } from "../ui/format";
import { Menu, type MenuItem, QUIET, Tool } from "../ui/parts";
import { Deliverables } from "./Deliverables";
import type { Editor } from "./editor";
import { importFile, moveOrCopy, nameOf, openDraft, openExecution, remove, save } from "./files";
import { plan } from "./PlanDialog";
import { execute, type Run, steer } from "./run";
import { BLANK, text, withEach } from "./workflow";

const MOST_RUNS = 15;

const doing = (act: () => Promise<unknown>) => () => void act().catch(report);

export function useTemplates(editor: Editor) {
  const { data = [] } = useQuery({
    queryKey: ["templates"],
    queryFn: () => answer(api.GET("/api/workflows/templates")),
  });
  return data.map(({ name, workflow }) => ({ label: name, act: doing(() => openDraft(editor, workflow)) }));
}

function Dropdown({ label, items, disabled }: { label: string; items: MenuItem[]; disabled?: boolean }) {
  const trigger = (
    <Button {...QUIET} disabled={disabled}>
      {label} <ChevronDown size={12} />
    </Button>
  );
  return <Menu label={label} items={items} trigger={trigger} />;
}

export function Toolbar({
  editor,
  run,
  locked,
  valid,
}: {
  editor: Editor;
  run?: Run;
  locked: boolean;
  valid: boolean;
}) {
  const { workflow, source, unsaved, past, future } = editor.use();
  const templates = useTemplates(editor);
  const runs = useExecutions().data?.filter(({ project }) => project === editor.project.id) ?? [];
  const starting = useAction(() => execute(editor));
  const steering = useAction((act: "cancel" | "retry") => steer(act, run?.executionId ?? ""));
  const empty = !workflow.tasks.length;
  const keys = { enabled: !locked, preventDefault: true, ignoreEventWhen: isDialogShown };
  useHotkeys("mod+z", editor.undo, keys);
  useHotkeys(["mod+shift+z", "mod+y"], editor.redo, keys);
  useHotkeys(
    "mod+s",
    doing(() => save(editor, true)),
    { ...keys, enabled: !empty, enableOnFormTags: true },
  );

  function arrange() {
    editor.edit((old) => withEach(old, () => ({ position: undefined })), "position");
    editor.use.setState(({ views }) => ({ views: views + 1 }));
  }

  const file = source?.file ?? "";
  return (
    <div className="toolbar nokey">
      <Dropdown
        label="File"
        disabled={locked}
        items={[
          { label: "New", act: doing(() => openDraft(editor, BLANK)) },
          { label: "Plan from a goal", act: () => plan(editor) },
          ...templates.map((item) => ({ ...item, label: `Template: ${item.label}` })),
          { label: "Duplicate", disabled: !file, act: doing(() => moveOrCopy(editor, file, "duplicate")) },
          { label: "Rename", disabled: !file, act: doing(() => moveOrCopy(editor, file, "rename")) },
          { label: "Delete", disabled: !file, danger: true, act: doing(() => remove(editor, file)) },
        ]}
      />
      <Button {...QUIET} disabled={locked} onClick={doing(() => importFile(editor))}>
        Import
      </Button>
      <Button {...QUIET} disabled={empty} onClick={doing(() => save(editor))}>
        Save
      </Button>
      <Tool icon={Undo2} label="Undo" disabled={locked || !past.length} onClick={editor.undo} />
      <Tool icon={Redo2} label="Redo" disabled={locked || !future.length} onClick={editor.redo} />
      <Tool icon={Network} label="Lay out automatically" disabled={locked || empty} onClick={arrange} />
      <span className="grows clip muted" title={file}>
        {file ? nameOf(file) : text(workflow.name)}
        {unsaved && !empty && (file || text(workflow.name) ? " (not saved)" : "Not saved")}
      </span>
      <Dropdown
        label="Runs"
        disabled={!runs.length}
        items={[
          locked && { label: "Leave it running, and edit", act: () => editor.use.setState({ execution: undefined }) },
          ...runs.slice(0, MOST_RUNS).map(({ executionId, name, status, started }) => ({
            label: `${name}: ${status}, ${when(started)}`,
            act: doing(() => openExecution(editor, executionId)),
          })),
        ]}
      />
      <Deliverables run={run} />
      {(run?.status === "failed" || run?.status === "cancelled") && (
        <Button {...QUIET} loading={steering.isPending} onClick={() => steering.mutate("retry")}>
          <RotateCw size={13} /> Retry
        </Button>
      )}
      {locked ? (
        <Button
          size="1"
          color="red"
          variant="soft"
          highContrast
          disabled={run?.status !== "running"}
          loading={steering.isPending}
          onClick={() => steering.mutate("cancel")}
        >
          <Square size={11} fill="currentColor" /> Cancel
        </Button>
      ) : (
        <Button size="1" disabled={empty || !valid} loading={starting.isPending} onClick={() => starting.mutate()}>
          <Play size={12} fill="currentColor" /> Execute
        </Button>
      )}
    </div>
  );
}
