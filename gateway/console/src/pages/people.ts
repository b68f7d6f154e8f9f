import type { Person } from "itx";
import { issue, LIFE } from "../access/issue.ts";
import { filteredTable } from "../access/listing.ts";
import { contextLink, contextOptions, nameOfPerson } from "../access/names.ts";
import { confirmRevoke, dependentsOf, type Holder, someOf } from "../access/revoke.ts";
import { list, post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmReplace } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { el, h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { acting, addButton, badge, empty, muted, page, quietButton, strong } from "../ui/parts.ts";

const ROLES = { approver: "Approver: only sees and decides approvals", member: "Member: all of this project" };

type Settings = Partial<Record<"role" | "context" | "slackId" | "telegramId", string>>;

const requestOf = (name: string, { context, ...settings }: Settings) => ({
  ...settings,
  [name.includes("@") ? "email" : "group"]: name,
  context: (settings.role === "approver" && context) || undefined,
});

export function peoplePage(place: Place) {
  const { url, signal, caller, link } = place;
  const readAll = () => list<Person>(`${url}/people`, "people");
  const holderOf = ({ id, role, email }: Person): Holder => ({ id, home: url, role, email });
  const isCaller = ({ email }: Person) => email !== undefined && email === caller.person;

  async function admittedBy({ group }: Person) {
    const emails = (group ? await readAll() : []).filter(({ via }) => via === group).map(nameOfPerson);
    return emails.length > 0 && ["Those whom it let in: ", someOf(emails)];
  }

  const confirmNewRole = (person: Person) =>
    confirmReplace({
      kind: "role of",
      name: nameOfPerson(person),
      about: isCaller(person) ? "This is you. You will be signed out." : "They are signed out within 5 seconds.",
      async losses() {
        const { ending, made } = await dependentsOf(place, holderOf(person));
        return [await admittedBy(person), ...ending, made && ["What they made: ", made]];
      },
    });

  /** Saves changes over a person as they are now, and so undoes no one else's. */
  async function change(name: string, changed: Settings, signal: AbortSignal) {
    const now = (await readAll()).find((person) => nameOfPerson(person) === name);
    if (!now) throw new Error(`${name} has been removed meanwhile.`);
    const { role, context, slackId, telegramId } = now;
    const request = requestOf(name, { role, context, slackId, telegramId, ...changed });
    if (request.role !== role || request.context !== context) await confirmNewRole(now);
    await post(`${url}/people`, { ...request, replaces: now }, signal);
  }

  async function edit(person?: Person) {
    const contexts = {
      "": "The whole project",
      ...(person?.context && { [person.context]: person.context }),
      ...(await contextOptions(place)),
    };
    const who = {
      label: "Email or group",
      required: true,
      placeholder: "ada@example.com",
      hint: "A group is one of your sign-in provider's, and lets in everyone who is in it.",
    };
    const chatIds = {
      slackId: { label: "Slack id", placeholder: "U024BE7LH", hint: "To decide from Slack.", value: person?.slackId },
      telegramId: { label: "Telegram id", value: person?.telegramId },
    };
    const about =
      person?.via && `Once saved, they keep their role whether or not they stay in the group ${person.via}.`;
    ask<string>(person ? `Edit ${nameOfPerson(person)}` : "Add a person or a group", about, {
      fields: {
        ...(!person && { who }),
        role: { label: "Role", options: ROLES, value: person?.role },
        context: { label: "An approver decides for", options: contexts, value: person?.context },
        ...(!person?.group && chatIds),
      },
      verb: person ? "Save" : "Add",
      async submit({ who, ...values }, { changed, signal }) {
        if (person) await change(nameOfPerson(person), changed, signal);
        else await post(`${url}/people`, { ...requestOf(who, values), replaces: {} }, signal);
        refresh();
      },
    });
  }

  const makeToken = ({ email }: Person) =>
    ask(`Make a token for ${email}`, "They paste it on the sign-in page. It has their role, and names them.", {
      fields: { life: LIFE },
      verb: "Make the token",
      submit: ({ life }, submission) => issue(url, { person: email }, life, submission),
    });

  async function drop(person: Person) {
    const name = nameOfPerson(person);
    const about = [
      "Their sessions end within 5 seconds.",
      person.via && [" They can sign in again for as long as they are in the group ", mono(person.via), "."],
      isCaller(person) && strong(" This is you."),
    ];
    await confirmRevoke(place, holderOf(person), {
      verb: "Remove",
      kind: person.group ? "group" : "person",
      name,
      about,
      losses: [await admittedBy(person)],
      url: `${url}/people/${encodeURIComponent(name)}`,
      done: refresh,
    });
  }

  function actions(person: Person) {
    const { email, role } = person;
    const act = (label: string, work: (person: Person) => Promise<unknown>) =>
      quietButton(
        label,
        acting(() => work(person)),
      );
    return [
      email && role === "member" && h("a.button.quiet", { href: link("runs", `person:${email}`) }, "Runs"),
      email && quietButton("Token", () => makeToken(person)),
      act("Edit", edit),
      act("Remove", drop),
    ];
  }

  const advice = "People sign in through your provider, or with a token that you make for them here.";
  const { filter, content, refresh } = filteredTable<Person>(signal, {
    what: "people",
    read: readAll,
    textsOf: ({ email, group, role, via }) => [email, group, role, via],
    keyOf: nameOfPerson,
    columns: {
      Who: (person) => [
        el(
          "div.line",
          strong(nameOfPerson(person)),
          person.group && badge("group"),
          isCaller(person) && badge("you", "info"),
        ),
        muted(
          [person.via && `Through the group ${person.via}`, person.slackId && "Slack", person.telegramId && "Telegram"]
            .filter(Boolean)
            .join(" · "),
        ),
      ],
      Role: ({ role }) => badge(role),
      Reaches: ({ context }) => (context ? contextLink(place, context) : "The whole project"),
      Added: ({ addedAt }) => when(addedAt),
      Actions: actions,
    },
    whenEmpty: () => empty("people", "No one has been added", advice),
  });
  const add = addButton("Add a person", acting(edit));
  return page("People", "Who may sign in to this project, and as what.", add, el("div.toolbar", filter), content);
}
