import type { Permission } from "itx";
import { actor, contextOptions } from "../access/names.ts";
import { get, ignoreGone, post } from "../api/rest.ts";
import { agentsOf, type Terms, whatIsAllowed, whoIsAllowed } from "../approvals/permission.ts";
import type { Place } from "../place.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, type Field } from "../ui/dialog.ts";
import { el } from "../ui/dom.ts";
import { when, words } from "../ui/format.ts";
import { acting, addButton, empty, muted, page, quietButton } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

/** Changes to a permission, by the words that offer them. */
type Changes = Record<string, Partial<Terms>>;

/** The ways in which a permission could allow more. */
function moreCalls({ host, methods = [], path = [] }: Permission): Changes {
  if (!host) return path.length > 1 ? { [`Every operation of ${path[0]}`]: { path: path.slice(0, 1) } } : {};
  if (methods.includes("*")) return {};
  const writes = ["POST", "PUT", "PATCH", "DELETE"].filter((method) => !methods.includes(method));
  return {
    ...Object.fromEntries(writes.map((method) => [`${method} requests too`, { methods: [...methods, method] }])),
    "Every method": { methods: ["*"] },
  };
}

/** The ways in which a permission could cover more callers. */
function moreCallers(permission: Permission, project: string): Changes {
  const anyone = { channel: undefined, template: undefined };
  const [limited, everywhere] = [agentsOf(permission), permission.context === project];
  return {
    ...(limited && !everywhere && { "All code in its context": anyone }),
    ...((limited || !everywhere) && { "The whole project": { ...anyone, context: project } }),
  };
}

const choiceOf = (label: string, changes: Changes): Field => ({
  label,
  options: { "": "As now", ...Object.fromEntries(Object.keys(changes).map((text) => [text, text])) },
});

export function permissionsPage(place: Place) {
  const { url, project, signal } = place;
  const read = async () => (await get<{ permissions: Permission[] }>(`${url}/permissions`)).permissions;
  const permit = (terms: Terms, signal: AbortSignal) => post(`${url}/permissions`, terms, signal);
  const forget = (id: string, signal?: AbortSignal) =>
    post(`${url}/permissions/${id}:forget`, {}, signal).catch(ignoreGone);
  const inWords = (terms: Terms) => [el("span", whatIsAllowed(terms)), ". For: ", whoIsAllowed(place, terms), "."];

  async function grant() {
    const contexts = { [project.id]: "The whole project", ...(await contextOptions(place)) };
    ask("Grant a permission", "Give a host or an operation. Calls that wait now, and that it covers, go out at once.", {
      fields: {
        host: { label: "Host", placeholder: "api.github.com", hint: "*.example.com covers its subdomains." },
        methods: { label: "Methods", placeholder: "POST, PUT", hint: "Beside GET and HEAD. * is all." },
        path: { label: "Or a mount or an operation", placeholder: "shop.refund" },
        context: { label: "For", options: contexts, hint: "A context, with its descendants." },
        channel: { label: "Only the agents of its channel", placeholder: "Any" },
        template: { label: "Only the agents of its template", placeholder: "Any" },
      },
      verb: "Grant",
      submit: ({ methods, path, ...rest }, { signal }) =>
        permit({ ...rest, methods: words(methods), path: path ? path.split(".") : [] }, signal).then(refresh),
    });
  }

  function widen(permission: Permission, calls: Changes, callers: Changes) {
    const { id, createdAt: _, createdBy: __, ...terms } = permission;
    ask("Widen the permission", inWords(terms), {
      fields: { what: choiceOf("Allows", calls), who: choiceOf("For", callers) },
      verb: "Widen",
      async submit({ what, who }, { signal }) {
        if (!what && !who) throw new Error("Choose what it is to allow, or for whom.");
        if (!(await read()).some((other) => other.id === id))
          throw new Error("This permission has been revoked or widened meanwhile.");
        await permit({ ...terms, ...calls[what], ...callers[who] }, signal);
        await forget(id); // The wider one covers all that this did.
        refresh();
      },
    });
  }

  const revoke = (permission: Permission): Promise<void> =>
    confirmDestroy({
      verb: "Revoke",
      kind: "permission",
      name: `for ${permission.host ?? permission.path?.join(".")}`,
      about: [inWords(permission), " Such calls will wait for a person again, unless another permission covers them."],
      submit: ({ signal }) => forget(permission.id, signal).then(refresh),
    });

  function actions(permission: Permission) {
    const [calls, callers] = [moreCalls(permission), moreCallers(permission, project.id)];
    const mayWiden = Object.keys({ ...calls, ...callers }).length > 0;
    return [
      mayWiden && quietButton("Widen", () => widen(permission, calls, callers)),
      quietButton("Revoke", () => revoke(permission)),
    ];
  }

  const { element, refresh } = liveTable<Permission>(signal, {
    read: async () => (await read()).reverse(),
    keyOf: ({ id }) => id,
    columns: {
      Allows: whatIsAllowed,
      For: (permission) => whoIsAllowed(place, permission),
      Granted: ({ createdAt, createdBy }) => [el("div", when(createdAt)), createdBy && muted(actor(place, createdBy))],
      Actions: actions,
    },
    whenEmpty: empty(
      "permissions",
      "No permissions yet",
      "An agent's request to a new host, or its call of an operation that writes, waits for a person. Grant a permission ahead, or choose “Approve and remember” on such a call.",
    ),
  });
  const about = "What agents and other confined code may do without asking. None overrides a gate or a rule.";
  return page("Permissions", about, addButton("Grant a permission", acting(grant)), element);
}
