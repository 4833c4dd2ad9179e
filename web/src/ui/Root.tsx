import { Theme } from "@radix-ui/themes";
import "@radix-ui/themes/components.css";
import "@radix-ui/themes/tokens/base.css";
import "@radix-ui/themes/tokens/colors/amber.css";
import "@radix-ui/themes/tokens/colors/gray.css";
import "@radix-ui/themes/tokens/colors/green.css";
import "@radix-ui/themes/tokens/colors/indigo.css";
import "@radix-ui/themes/tokens/colors/red.css";
import "@radix-ui/themes/tokens/colors/slate.css";
import "@radix-ui/themes/utilities.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { LucideProvider } from "lucide-react";
import { type ReactNode, useLayoutEffect } from "react";
import { queries } from "../api/live";
import { Dialogs } from "./dialogs";
import "./ui.css";
import "./lists.css";
import "./text.css";

/** What the dashboard and the editor's Studio both stand in. */
export function Root({ dark, children }: { dark: boolean; children: ReactNode }) {
  useLayoutEffect(() => {
    document.documentElement.className = dark ? "dark" : "light";
  }, [dark]);
  return (
    <QueryClientProvider client={queries}>
      <LucideProvider size={15} strokeWidth={1.8}>
        <Theme accentColor="indigo" grayColor="slate" panelBackground="solid" radius="large">
          {children}
          <Dialogs />
        </Theme>
      </LucideProvider>
    </QueryClientProvider>
  );
}
