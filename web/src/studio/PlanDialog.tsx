import { TextArea } from "@radix-ui/themes";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { answer, api } from "../api/client";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Field } from "../ui/fields";
import { count, visible } from "../ui/format";
import { Plain } from "../ui/Plain";
import type { Editor } from "./editor";
import { openDraft } from "./files";

export function plan(editor: Editor) {
  void show((close) => <PlanDialog editor={editor} close={close} />);
}

function PlanDialog({ editor, close }: { editor: Editor; close: Close<never> }) {
  const [prompt, setPrompt] = useState("");
  const waiting = useRef<AbortController>(undefined);
  useEffect(() => () => waiting.current?.abort(), []);
  const planning = useMutation({
    mutationFn() {
      const body = { project: editor.project.path, prompt, agent: editor.use.getState().options.agent || null };
      waiting.current = new AbortController();
      return answer(api.POST("/api/generate-plan", { body, signal: waiting.current.signal }));
    },
  });
  const draft = planning.data;
  if (draft) {
    const commands = draft.commands.map(({ task, kind, text }) => `${task} (${kind}): ${visible(text)}`);
    const submit = () => void openDraft(editor, draft.workflow).then((opened) => opened && close());
    return (
      <FormDialog
        title={`A draft of ${count(draft.tasks.length, "task")}`}
        description={
          commands.length ? "When you execute it, it runs these commands." : "It runs no command of its own."
        }
        action="Put it on the canvas"
        {...{ submit, close }}
        width={560}
      >
        {commands.length > 0 && <Plain text={commands.join("\n")} />}
      </FormDialog>
    );
  }
  return (
    <FormDialog
      title="Plan from a goal"
      description="An agent drafts the workflow. Nothing in it runs until you execute it."
      action="Plan"
      submit={planning.mutate}
      busy={planning.isPending}
      disabled={!prompt.trim()}
      error={planning.error}
      close={close}
      width={560}
    >
      <Field label="Goal">
        {(control) => (
          <TextArea {...control} rows={4} value={prompt} onChange={({ target }) => setPrompt(target.value)} />
        )}
      </Field>
    </FormDialog>
  );
}
