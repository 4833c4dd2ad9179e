/** Dialogs as promises: `await show(...)` gives what the user chose, or undefined. */

import { Button, Dialog, Flex } from "@radix-ui/themes";
import { Fragment, type ReactNode, useState } from "react";
import { create } from "zustand";
import { Problem } from "./parts";

export type Close<T> = (result?: T) => void;

const useShown = create<{ key: number; dialog: ReactNode }[]>(() => []);
let count = 0;

export function show<T>(draw: (close: Close<T>) => ReactNode): Promise<T | undefined> {
  return new Promise((resolve) => {
    const key = count++;
    const dialog = draw((result) => {
      useShown.setState((shown) => shown.filter((each) => each.key !== key), true);
      resolve(result);
    });
    useShown.setState((shown) => [...shown, { key, dialog }], true);
  });
}

export const isDialogShown = () => useShown.getState().length > 0;

export function Dialogs() {
  return useShown().map(({ key, dialog }) => <Fragment key={key}>{dialog}</Fragment>);
}

interface FrameProps {
  title: string;
  description?: ReactNode;
  close: Close<never>;
  width?: number;
  bare?: boolean;
  /** A stray click must not cost what was typed. */
  sticky?: boolean;
  children?: ReactNode;
}

export function Frame({ title, description, close, width = 480, bare, sticky, children }: FrameProps) {
  const [opener] = useState(document.activeElement);
  return (
    <Dialog.Root open onOpenChange={() => close()}>
      <Dialog.Content
        align="start"
        maxWidth={`${width}px`}
        className={bare ? "dialog bare nokey" : "dialog nokey"}
        {...(description ? {} : { "aria-describedby": undefined })}
        onInteractOutside={(event) => sticky && event.preventDefault()}
        onCloseAutoFocus={() => {
          if (opener instanceof HTMLElement && document.activeElement === document.body) opener.focus();
        }}
      >
        <Dialog.Title size="4" mb={description ? "1" : "3"} className={bare ? "unseen" : undefined}>
          {title}
        </Dialog.Title>
        {description && (
          <Dialog.Description size="2" color="gray" mb="3" className="prose-text">
            {description}
          </Dialog.Description>
        )}
        {children}
      </Dialog.Content>
    </Dialog.Root>
  );
}

interface FormProps extends FrameProps {
  action: string;
  submit: () => void;
  busy?: boolean;
  /** What it says while it is busy, where that can take a while. */
  doing?: string;
  disabled?: boolean;
  error?: Error | null;
}

export function FormDialog({ action, submit, busy, doing, disabled, error, children, ...frame }: FormProps) {
  return (
    <Frame {...frame} sticky>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy && !disabled) submit();
        }}
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.currentTarget.requestSubmit();
        }}
      >
        <Flex direction="column" gap="3">
          {children}
          <Problem error={error} />
          <Flex gap="2" justify="end" align="center" mt="1">
            {busy && doing && (
              <span role="status" className="muted grows">
                {doing}
              </span>
            )}
            <Button type="button" variant="soft" color="gray" onClick={() => frame.close()}>
              Cancel
            </Button>
            <Button type="submit" loading={busy} disabled={disabled}>
              {action}
            </Button>
          </Flex>
        </Flex>
      </form>
    </Frame>
  );
}
