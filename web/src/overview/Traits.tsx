/** What a new minion is like, for the dialogs that make one or several. */

import { TextArea } from "@radix-ui/themes";
import { useState } from "react";
import { useChoices, useOffer, useRoles } from "../api/lists";
import type { Project, Schema } from "../api/types";
import { Choose, Field } from "../ui/fields";
import "./overview.css";

const OWN_WORDS = "/own";
const PERMISSIONS = [
  { value: "ask", label: "Ask for everything" },
  { value: "edits", label: "Edit files freely" },
  { value: "all", label: "Do anything" },
];

/** The `fields` are cells of a grid, and the `traits` are what they say, as the daemon takes it. */
export function useTraits(project: Project) {
  const choices = useChoices(project).data;
  const roles = useRoles(project);
  const [form, setForm] = useState({ role: "", instructions: "", agent: "", model: "", permissions: "" });
  const set = (field: keyof typeof form) => (value: string) => setForm((old) => ({ ...old, [field]: value }));
  const agent = form.agent || choices?.default_agent || "";
  const models = useOffer(project.id, agent).data?.models ?? [];
  const model = models.find(({ id }) => id === form.model)?.id ?? "";
  const traits = {
    role: form.role === OWN_WORDS ? form.instructions : form.role,
    agent: agent || null,
    model: model || null,
    permissions: (form.permissions || null) as Schema<"Permissions"> | null,
  };
  const fields = (
    <>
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
        help={!agent && choices?.problem ? "No coding agent is installed. With shell, a task is a command." : ""}
      >
        {(control) => (
          <Choose
            {...control}
            value={agent}
            onChange={set("agent")}
            none={agent ? undefined : "Choose"}
            options={choices?.agents ?? []}
          />
        )}
      </Field>
      <Field label="Permissions">
        {(control) => (
          <Choose
            {...control}
            value={form.permissions || (choices?.permissions ?? "")}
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
      {form.role === OWN_WORDS && (
        <div className="whole-row">
          <Field label="Instructions">
            {(control) => (
              <TextArea
                {...control}
                rows={3}
                resize="vertical"
                value={form.instructions}
                onChange={({ target }) => set("instructions")(target.value)}
              />
            )}
          </Field>
        </div>
      )}
    </>
  );
  return { traits, fields };
}
