import { answer, api } from "../api/client";
import { useWorkers } from "../api/lists";
import { when } from "../ui/format";
import { Menu, Section, State } from "../ui/parts";
import { attempt } from "./actions";

function steer(act: "drain" | "resume" | "forget", name: string) {
  attempt(() => answer(api.POST(`/api/workers/{name}/${act}`, { params: { path: { name } } })));
}

/** One machine has none, and shows nothing. */
export function Workers() {
  const workers = useWorkers().data;
  if (!workers?.length) return null;
  return (
    <Section title="Workers" total={workers.length}>
      <ul className="rows">
        {workers.map(({ name, state, running, capacity, agents, host, seen }) => {
          const gone = state === "lost" || state === "stopped";
          return (
            <li key={name} className="row">
              <span className="main name">{name}</span>
              <span className="cell short">
                <State state={state} />
              </span>
              <span className="cell short">{`${running} of ${capacity} tasks`}</span>
              <span className="cell long wide-only">{agents.join(", ")}</span>
              <span className="cell long wide-only">{gone ? `Last seen ${when(seen)}` : host}</span>
              <Menu
                label={`Actions for ${name}`}
                items={[
                  state.startsWith("drain")
                    ? { label: "Resume", act: () => steer("resume", name) }
                    : !gone && { label: "Drain", act: () => steer("drain", name) },
                  gone && { label: "Forget", danger: true, act: () => steer("forget", name) },
                ]}
              />
            </li>
          );
        })}
      </ul>
    </Section>
  );
}
