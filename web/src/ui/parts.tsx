/** The small pieces that every page is made of. */

import { Callout, DropdownMenu, IconButton, Spinner, Tooltip } from "@radix-ui/themes";
import { CircleAlert, Ellipsis, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useId } from "react";
import { explain } from "../api/client";

/** The look of a small button that is not the main one. */
export const QUIET = { size: "1", variant: "soft", color: "gray" } as const;

const TONES: Record<string, string[]> = {
  busy: ["working", "running", "executing", "checking", "finishing"],
  good: ["completed", "landed", "passed", "active"],
  bad: ["failed", "conflict", "check-failed", "missing", "unreachable", "lost"],
  held: ["waiting", "paused", "blocked", "returned", "draining", "drained", "other-version"],
};

export function State({ state }: { state: string }) {
  const tone = Object.keys(TONES).find((name) => TONES[name]?.includes(state)) ?? "calm";
  return <span className={`state ${tone}`}>{state.replace("-", " ")}</span>;
}

export function Problem({ error }: { error: Error | null | undefined }) {
  if (!error) return null;
  const { message, hint } = explain(error);
  return (
    <Callout.Root color="red" size="1" role="alert" highContrast>
      <Callout.Icon>
        <CircleAlert />
      </Callout.Icon>
      <Callout.Text className="prose-text">
        {message}
        {hint && <span className="hint">{hint}</span>}
      </Callout.Text>
    </Callout.Root>
  );
}

/** What stands in for a query's result until there is one. */
export function Pending({ query }: { query: { error: Error | null } }) {
  return (
    <div className="pending">
      {query.error ? <Problem error={query.error} /> : <Spinner role="status" aria-label="Loading" />}
    </div>
  );
}

export function Empty(props: { icon: LucideIcon; title: string; children: ReactNode; actions?: ReactNode }) {
  return (
    <div className="empty">
      <props.icon size={22} />
      <strong>{props.title}</strong>
      <p>{props.children}</p>
      {props.actions && <div className="buttons">{props.actions}</div>}
    </div>
  );
}

export function Section(props: { title: string; total?: number; actions?: ReactNode; children: ReactNode }) {
  const id = useId();
  return (
    <section aria-labelledby={id} className="section">
      <header>
        <h2 id={id}>{props.title}</h2>
        {Boolean(props.total) && <span className="muted">{props.total}</span>}
        <div className="buttons end">{props.actions}</div>
      </header>
      {props.children}
    </section>
  );
}

export function Tool({ icon: Icon, label, ...rest }: { icon: LucideIcon; label: string } & ComponentProps<"button">) {
  return (
    <Tooltip content={label}>
      <IconButton type="button" {...rest} variant="ghost" color="gray" className="tool" aria-label={label}>
        <Icon />
      </IconButton>
    </Tooltip>
  );
}

export type MenuItem = { label: string; act: () => void; danger?: boolean; disabled?: boolean } | false | undefined;

export function Menu({ label, items, trigger }: { label: string; items: MenuItem[]; trigger?: ReactNode }) {
  return (
    <DropdownMenu.Root modal={false}>
      <DropdownMenu.Trigger>
        {trigger ?? (
          <IconButton variant="ghost" color="gray" className="tool" aria-label={label}>
            <Ellipsis />
          </IconButton>
        )}
      </DropdownMenu.Trigger>
      <DropdownMenu.Content variant="soft" align="end" aria-label={label}>
        {items.map(
          (item, index) =>
            item && (
              <DropdownMenu.Item
                key={index}
                color={item.danger ? "red" : undefined}
                disabled={item.disabled}
                onSelect={item.act}
              >
                {item.label}
              </DropdownMenu.Item>
            ),
        )}
      </DropdownMenu.Content>
    </DropdownMenu.Root>
  );
}

export function Diffstat({ added, removed }: { added: number; removed: number }) {
  return (
    <span className="diffstat">
      <span className="added">+{added}</span> <span className="removed">−{removed}</span>
    </span>
  );
}

/** A path that loses its start when there is no room, since its end tells more. */
export function PathText({ path }: { path: string }) {
  return (
    <span className="path" title={path}>
      <bdi>{path}</bdi>
    </span>
  );
}
