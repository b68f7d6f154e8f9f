// Calls a capability: invoke.js NAME [JSON...]
import { ConnectError } from "@connectrpc/connect";
import { context, registry } from "./connect.js";

const [name, ...args] = process.argv.slice(2);
try {
  const { result } = await registry.invoke(
    { ref: context, path: name.split("."), args: `[${args}]` },
    { timeoutMs: 30_000 },
  );
  console.log(result);
} catch (error) {
  console.error(ConnectError.from(error).rawMessage);
  process.exitCode = 1;
}
