import { Checkbox, Select, Text } from "@radix-ui/themes";
import { type ReactNode, useId } from "react";

interface Control {
  id: string;
  "aria-describedby": string;
  "aria-invalid": boolean;
}

export function Field(props: {
  label: string;
  help?: string;
  error?: ReactNode;
  children: (control: Control) => ReactNode;
}) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      {props.children({ id, "aria-describedby": `${id}-note`, "aria-invalid": Boolean(props.error) })}
      <div id={`${id}-note`} className={props.error ? "note wrong" : "note"} aria-live="polite">
        {props.error || props.help}
      </div>
    </div>
  );
}

export function Tick(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  return (
    <Text as="label" size="2" className="buttons">
      <Checkbox checked={props.checked} onCheckedChange={(checked) => props.onChange(checked === true)} /> {props.label}
    </Text>
  );
}

interface ChooseProps extends Partial<Control> {
  value: string;
  options: (string | { value: string; label: string })[];
  onChange: (value: string) => void;
  /** What an empty value is called, where one is allowed. */
  none?: string;
  quiet?: boolean;
  disabled?: boolean;
  "aria-label"?: string;
}

// The component kit reserves the empty value.
const NONE = "\u0001";

export function Choose({ value, options, onChange, none, quiet, disabled, ...control }: ChooseProps) {
  const known = options.map((each) => (typeof each === "string" ? { value: each, label: each } : each));
  if (value && !known.some((each) => each.value === value)) known.push({ value, label: value });
  return (
    <Select.Root
      size={quiet ? "1" : "2"}
      disabled={disabled}
      value={value || NONE}
      onValueChange={(chosen) => chosen && onChange(chosen === NONE ? "" : chosen)}
    >
      <Select.Trigger {...control} {...(quiet ? { variant: "soft", color: "gray" } : {})} />
      <Select.Content className="nokey" position="popper" variant="soft">
        {none && <Select.Item value={NONE}>{none}</Select.Item>}
        {known.map((each) => (
          <Select.Item key={each.value} value={each.value}>
            {each.label}
          </Select.Item>
        ))}
      </Select.Content>
    </Select.Root>
  );
}
