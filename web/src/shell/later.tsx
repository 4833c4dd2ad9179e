import { useQuery } from "@tanstack/react-query";
import type { ComponentType } from "react";
import { Pending } from "../ui/parts";

/** A page whose code is fetched when it is first shown. With `lazy`, React would hold the spinner for 300 ms. */
export function later<Props extends object>(name: string, load: () => Promise<{ default: ComponentType<Props> }>) {
  return function Later(props: Props) {
    const code = useQuery({ queryKey: ["page", name], queryFn: load, gcTime: Infinity, structuralSharing: false });
    return code.data ? <code.data.default {...props} /> : <Pending query={code} />;
  };
}
