import { Button, TextField } from "@radix-ui/themes";
import { useState } from "react";
import { useAction } from "../api/live";
import { Field } from "../ui/fields";
import logo from "../ui/logo.svg";
import { Problem } from "../ui/parts";
import { signIn, useSession } from "./session";

export function SignedOut() {
  const problem = useSession((session) => session.problem);
  const [token, setToken] = useState("");
  const signing = useAction(signIn, true);
  return (
    <main className="signed-out">
      <img src={logo} alt="" width={40} height={40} />
      <h1>Sign in to Minionry</h1>
      <p>
        Run <code>minionry up</code> in a terminal. It opens this page, signed in.
      </p>
      <Problem error={signing.error ?? (problem ? new Error(problem) : null)} />
      <form
        onSubmit={(event) => {
          event.preventDefault();
          signing.mutate(token.trim());
        }}
      >
        <Field label="Or paste the token" help="minionry up --json prints it. The browser does not keep it.">
          {(control) => (
            <TextField.Root
              {...control}
              type="password"
              autoComplete="off"
              value={token}
              onChange={(event) => setToken(event.target.value)}
            />
          )}
        </Field>
        <Button type="submit" variant="soft" highContrast disabled={!token.trim()} loading={signing.isPending}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
