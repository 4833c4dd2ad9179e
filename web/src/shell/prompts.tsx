/** The questions that an editor has dialogs of its own for. */

import { TextField } from "@radix-ui/themes";
import { Command } from "cmdk";
import { useState } from "react";
import type { Choice } from "../api/host";
import { type Close, FormDialog, Frame } from "../ui/dialogs";
import { Field } from "../ui/fields";

export function ConfirmDialog(props: { question: string; detail: string; action: string; close: Close<true> }) {
  const { question, detail, action, close } = props;
  return <FormDialog title={question} description={detail} action={action} submit={() => close(true)} close={close} />;
}

export function NameDialog({ title, proposal, close }: { title: string; proposal: string; close: Close<string> }) {
  const [name, setName] = useState(proposal);
  return (
    <FormDialog title={title} action="Save" submit={() => close(name.trim())} disabled={!name.trim()} close={close}>
      <Field label="Name" help="It goes into .minionry/workflows/. A slash makes a folder.">
        {(control) => <TextField.Root {...control} value={name} onChange={(event) => setName(event.target.value)} />}
      </Field>
    </FormDialog>
  );
}

export function PickDialog({ title, choices, close }: { title: string; choices: Choice[]; close: Close<string> }) {
  return (
    <Frame title={title} close={close} width={560}>
      <Command label="Filter" className="picker boxed">
        <Command.Input placeholder="Filter" />
        <Command.List>
          {choices.map(({ value, label, detail }) => (
            <Command.Item key={value} value={value} onSelect={() => close(value)}>
              <span className="clip">{label}</span>
              <span className="aside">{detail}</span>
            </Command.Item>
          ))}
        </Command.List>
        <Command.Empty>Nothing matches.</Command.Empty>
      </Command>
    </Frame>
  );
}
