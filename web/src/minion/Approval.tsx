import { Button } from "@radix-ui/themes";
import { requested } from "../api/approvals";
import { answer, api, named } from "../api/client";
import { useAction } from "../api/live";
import type { Approval, Minion } from "../api/types";
import { Plain } from "../ui/Plain";

export function ApprovalCards({ minion }: { minion: Minion }) {
  return minion.approvals.map((approval) => (
    <div key={approval.id} className="asking" role="group" aria-label="Approval">
      <strong>
        {minion.name} wants to {requested(approval).verb}
      </strong>
      <Plain text={requested(approval).what} />
      <Answers approval={approval} />
    </div>
  ));
}

export function Answers({ approval }: { approval: Approval }) {
  const answering = useAction((body: { allow: boolean; always?: boolean }) =>
    answer(api.POST("/api/minions/{name}/answer", { ...named(approval.minion), body: { ...body, id: approval.id } })),
  );
  const shared = { size: "1", disabled: answering.isPending || answering.isSuccess } as const;
  return (
    <div className="buttons">
      <Button {...shared} onClick={() => answering.mutate({ allow: true })}>
        Approve
      </Button>
      {approval.can_remember && (
        <Button {...shared} variant="soft" color="gray" onClick={() => answering.mutate({ allow: true, always: true })}>
          Always allow
        </Button>
      )}
      <Button {...shared} variant="soft" color="gray" onClick={() => answering.mutate({ allow: false })}>
        Deny
      </Button>
    </div>
  );
}
