package setupfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/text/pastedkey"
)

// The shapes of a whole file, of a context and of a template for one.
var Project, Context, Template = format() //nolint:revive // They refer to each other.

func format() (project, context, template *Shape) {
	context = &Shape{form: objectForm, def: "context", doc: "A child context."}
	shared := []field{
		{"secrets", mapOf(text(""), secret(), `Secrets by name. At the top, "x" is /secrets/x. "~/x" is a context's own. Material never goes in this file.`)},
		{"mounts", mapOf(text(""), mount(), "APIs, MCP servers, other itx servers and aliases, by their dotted names.")},
		{"code", mapOf(text(""), code(), "Workers and stateful objects, by their dotted names.")},
		{"gates", listOf(gate(), "Gates on the calls from here and below.")},
		{"permissions", listOf(permission(), "What confined code here need not ask for.")},
		{"budget", object("What this context and its descendants may spend on models.",
			field{"tokens", integer("")}, field{"usd", number("")}, field{"window", duration("").must()})},
		{"agentTemplates", mapOf(text(""), agent().evenEmpty(), "Configurations that agents follow, by name.")},
		{"subscriptions", listOf(subscription(), "Deliveries of a stream's events.")},
		{"schedules", listOf(schedule(), "Events that are appended later.")},
		{"hooks", mapOf(text(""), hook(), "Other services' signed webhooks, by name.")},
		{"channels", mapOf(text(""), channel(), "Connections to Slack, Telegram and email, by name.")},
		{"notifiers", mapOf(text(""), object("", field{"connection", text("A channel's name.").must()},
			field{"to", text("A channel's, user's or chat's id, or an email. By default, each person who may decide.")}), "Where held calls are sent, by key.")},
		{"people", mapOf(text(""), object("", field{"role", choice("", "member", "approver").must()}, field{"slackId", text("")}, field{"telegramId", text("")}),
			"People by email, and groups by name. An approver decides the calls from here and below.")},
		{"contexts", mapOf(text(""), context.evenEmpty(), "Child contexts, by name.")},
	}
	for _, f := range shared {
		f.def = f.name
	}
	child := []field{
		{"allow", allow("All that the context inherits. Without it, everything.")},
		{"idleTtl", duration("Deletes the context once it has been idle for this long.")},
	}
	context.fields = slices.Concat([]field{
		{"template", text("One of contextTemplates. The other fields are laid over it.")},
		{"vars", mapOf(variableName(), text("").evenEmpty(), "The values of the template's variables.")},
	}, child, shared)
	template = object("", slices.Concat([]field{{"vars", variables("Its variables, beside name. One with no default must be given.")}}, child, shared)...).evenEmpty()
	project = object("A project's set-up.", slices.Concat([]field{
		{"vars", variables("Variables, which are written ${NAME} and set with --var. One with no default must be given.")},
		{"settings", object("", field{"usageEvents", boolean("Appends an event for each call.")},
			field{"historyDays", number("The age at which runs, approvals and logs are erased. 0 keeps them.")})},
		{"rules", listOf(rule(), "What may leave. The first rule that matches a request decides.")},
	}, shared[:len(shared)-1], []field{
		{"contextTemplates", mapOf(text(""), template, "What each new context of a kind gets, by name.")},
	}, shared[len(shared)-1:])...)
	return project, context, template
}

func matching(pattern, complaint string) func(any) error {
	compiled := regexp.MustCompile(pattern)
	return func(v any) error {
		if !compiled.MatchString(v.(string)) {
			return errors.New(complaint)
		}
		return nil
	}
}

func variableName() *Shape {
	return text("").checked(matching(`^`+namePattern+`$`, "a variable's name has letters, digits, _ and -"))
}

// variables is the one map whose values may be null.
func variables(doc string) *Shape {
	s := mapOf(variableName(), text("").evenEmpty(), doc)
	s.item.nullable = true
	return s
}

func environment(doc string) *Shape {
	return text(doc).checked(matching(`^[A-Z_][A-Z0-9_]*$`, "must be the name of an environment variable, in capitals, and not the secret itself"))
}

var isSecretPath = matching(`^(/secrets/|~/|/contexts/)\S+$`, `must be the path of a secret, such as "/secrets/stripe" or "~/token", and not the secret itself; declare it under secrets`)

func secretPath(doc string) *Shape { return text(doc).checked(isSecretPath) }

func address(doc string) *Shape {
	return text(doc).checked(func(v any) error { return pastedkey.CheckURL("the URL", v.(string)) })
}

func allow(doc string) *Shape { return listOf(path(""), doc).evenEmpty() }

// file returns the shape of a file's name, whose text becomes another field.
func file(doc, into string, read func(Files, string) (string, error)) *Shape {
	s := text(doc)
	s.load = func(files Files, name string, beside Object) (Object, error) {
		if beside[into] != nil {
			return nil, fmt.Errorf("give this or %s, and not both", into)
		}
		content, err := read(files, name)
		return Object{into: content}, err
	}
	return s
}

func secret() *Shape {
	return object("",
		field{"env", environment("The environment variable that has the material. If it is not set, the vault must have the secret.")},
		field{"fields", flag("The material is a JSON object of fields.")},
		field{"origins", texts("The only origins that it is sent to.")},
		field{"verifyOnly", flag("In place of origins: it only verifies webhooks.")},
		field{"places", listOf(choice("", "headers", "path", "query", "body"), "Where in a request it may go.").or([]string{"headers"})},
		field{"sharedWith", texts(`The contexts whose confined code may name it: "." for this one, or names such as "acme/support".`)},
		field{"publicFields", texts("The fields that are no secret.")},
		field{"aws", object("It signs requests to AWS.", field{"region", text("")}, field{"service", text("")}).evenEmpty()},
		field{"refresh", object("It is an OAuth token that itx renews.",
			field{"tokenUrl", text("")}, field{"clientId", text("")}, field{"clientSecret", secretPath("")},
			field{"refreshTokenEnv", environment("The environment variable that has the first refresh token.")},
			field{"scopes", texts("")}, field{"clientAuth", choice("", "basic", "body")}, field{"params", mapOf(text(""), text(""), "")},
			field{"grant", choice("", "jwt-bearer", "github-app")}, field{"subject", text("")}, field{"issuer", text("")})},
	).evenEmpty()
}

func listing() []field {
	return []field{
		{"instructions", text("A sentence or two for whoever finds it.")},
		{"types", text("TypeScript declarations.").asWritten()},
		{"meta", anyJSON("")},
	}
}

func members() field {
	return field{"members", listOf(object("",
		field{"name", text("").must()}, field{"instructions", text("")}, field{"types", text("")},
		field{"readOnly", flag("")}, field{"schema", anyJSON("")}, field{"spellings", texts("")},
	), "All the functions that it has.").asWritten()}
}

// mountFields has the fields that each type of mount needs one of, and the others that it takes.
var mountFields = map[string]struct{ needs, takes []string }{
	"openapi": {[]string{"spec", "specUrl", "specFile"}, []string{"baseUrl", "headers", "secret", "secrets", "idempotencyHeader", "serverVariables", "validate"}},
	"mcp":     {[]string{"url"}, []string{"headers", "oauth"}},
	"remote":  {[]string{"url"}, []string{"headers"}},
	"alias":   {nil, []string{"path", "context", "members"}},
}

func mount() *Shape {
	oauth := object("The MCP server has a sign-in.",
		field{"clientId", text("")}, field{"clientSecret", secretPath("")}, field{"clientAuth", choice("", "basic", "body")}, field{"scopes", texts("")},
		field{"params", mapOf(text(""), text(""), "")}, field{"tokenParams", mapOf(text(""), text(""), "")},
		field{"perContext", flag("Each context below connects an account of its own.")}).evenEmpty()
	oauth.orTrue = true
	common := slices.Concat([]field{
		{"type", choice("", slices.Sorted(maps.Keys(mountFields))...).must()},
		{"ask", choice(`With "writes", confined code waits for approval before a call that is not read-only.`, "writes", "never")},
	}, listing())
	return object("", slices.Concat(common, []field{
		{"url", address("The server of an mcp or remote mount.")},
		{"specUrl", address("Where the OpenAPI document is.")},
		{"specFile", file("The OpenAPI document's file.", "spec", Files.Text)},
		{"baseUrl", address("In place of the document's servers.")},
		{"headers", mapOf(text(""), text(""), `They may name secrets: Bearer getSecret("/secrets/x").`).checked(noKeyInHeaders)},
		{"secret", secretPath("It is sent as the document's security schemes say.")},
		{"secrets", mapOf(text(""), secretPath(""), "In place of secret: one for each security scheme.")},
		{"idempotencyHeader", text(`Such as "Idempotency-Key".`)},
		{"serverVariables", mapOf(text(""), text(""), "")},
		{"validate", boolean("If false, arguments are not checked against the document.").or(true)},
		{"oauth", oauth},
		{"path", path("What an alias leads to. By default, the whole context.")},
		{"context", text("The context that an alias leads to. By default, this one.")},
		members(),
		{"spec", anyJSON("The OpenAPI document, or its text.").asWritten()},
	})...).checked(func(v any) error {
		m := v.(Object)
		own, known := mountFields[m.Text("type")]
		if !known {
			return nil // It is one of a template's variables.
		}
		takes := slices.Concat(object("", common...).fieldNames(), own.needs, own.takes)
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if !slices.Contains(takes, name) {
				return fieldError{name, fmt.Errorf("a mount of the type %s does not take it; it takes %s", m.Text("type"), strings.Join(takes[1:], ", "))}
			}
		}
		if m["secret"] != nil && m["secrets"] != nil {
			return errors.New("give secret or secrets, and not both")
		}
		return checkOneOf(m, own.needs)
	})
}

func noKeyInHeaders(v any) error {
	for name, given := range v.(Object) {
		if text := given.(string); !strings.Contains(text, "${") {
			if err := pastedkey.CheckHeaders([][2]string{{strings.ToLower(name), text}}); err != nil {
				return fieldError{name, err}
			}
		}
	}
	return nil
}

func code() *Shape {
	module := text("A TypeScript or JavaScript module, which is bundled with all that it imports.")
	module.load = func(files Files, name string, beside Object) (Object, error) {
		if beside["modules"] != nil {
			return nil, errors.New("give this or modules, and not both")
		}
		return files.Module(name, beside.Text("class")+beside.Text("entrypoint"))
	}
	return object("", slices.Concat([]field{
		{"file", module},
		{"class", text("The exported class of a stateful object.")},
		{"entrypoint", text("A worker's export, if it is not the default one.")},
		{"props", anyJSON("A worker's ctx.props.")},
		{"repo", text("In place of file: a repo of the project.")},
		{"commit", text(`A hash in that repo. By default, "latest".`).or("latest")},
		{"path", text("The module in that repo.")},
		{"bundle", object("", field{"minify", flag("")}, field{"externals", texts("")})},
		{"ask", choice("", "writes", "never")},
	}, listing(), []field{
		members(),
		{"mainModule", text("The first of modules.")},
		{"modules", mapOf(text(""), text("").evenEmpty(), "In place of file: the text of each module.").asWritten()},
	})...).exactlyOne("file", "repo", "modules")
}

func gate() *Shape {
	return object("",
		field{"key", text("Names the gate in its context. By default, its path.")},
		field{"path", path("The calls at and under it.").must()},
		field{"verdict", choice("", "hold", "deny").must()},
		field{"condition", text("CEL over args. A call is left alone only if it is false.")},
		field{"approvers", texts("The emails or groups of those who may decide.")},
		field{"timeout", duration("How long a held call waits.")},
		field{"limit", object("Only a call that would take the count, or the sum, past max within the window.",
			field{"max", number("").must()}, field{"sum", text("CEL over args.")}, field{"window", duration("").must()})},
		field{"after", listOf(path(""), "Only once one of these has been called.")},
		field{"per", choice("Keeps a history for each child.", "child")},
		field{"beforeProvided", flag("Sets the gate though nothing answers its path.")},
	)
}

func rule() *Shape {
	return object("",
		field{"key", text("").must()},
		field{"match", object("A request must meet each field. {} matches all.",
			field{"hosts", texts(`Such as "*.example.com".`)}, field{"methods", texts("")}, field{"pathPrefix", text("")}, field{"secrets", listOf(secretPath(""), "")}).must().evenEmpty()},
		field{"verdict", choice("", "allow", "deny", "hold").must()},
		field{"approvers", texts("The emails or groups of those who may decide.")},
		field{"timeout", duration("How long a held request waits.")},
		field{"idempotencyHeader", text("")},
	)
}

func permission() *Shape {
	return object("",
		field{"host", text("")}, field{"methods", texts("Beside GET and HEAD.")}, field{"path", path("A mount, or one of its operations.")},
		field{"channel", text("Only for the agents of this channel.")}, field{"template", text("Only for the agents of this agent template.")},
	).exactlyOne("host", "path")
}

func agent(more ...field) *Shape {
	return object("", append(more,
		field{"instructions", text("").evenEmpty()},
		field{"instructionsFile", file("", "instructions", Files.Text)},
		field{"model", text("").evenEmpty()},
		field{"allow", allow("All that an agent inherits. Without it, everything.")},
		field{"binding", text("Another of the operator's providers than ai.").evenEmpty()},
		field{"maxAutonomousTurns", integer("")}, field{"tokenBudget", integer("")}, field{"contextTokens", integer("")},
		field{"debounce", duration("")}, field{"scriptTimeout", duration("")},
	)...)
}

func stream() field {
	return field{"stream", text("A path with no first slash lies under the context.").must()}
}

func subscription() *Shape {
	return object("",
		field{"key", text("").must()}, stream(),
		field{"eventTypes", texts(`Exact types, or prefixes that end in "*".`)},
		field{"condition", text("CEL over event, payload and metadata.")},
		field{"receiver", object("",
			field{"capability", path("It is called with { events }.")},
			field{"stream", text("It gets a copy of each event.")},
			field{"webhook", text("A URL, which needs secret.").checked(func(v any) error { return pastedkey.CheckWebhook("the URL", v.(string)) })},
			field{"secret", secretPath("It signs the webhook.")},
			field{"run", text("A script that runs for each event.").asWritten()},
			field{"runFile", file("That script's file.", "run", Files.Script)},
			field{"agent", text("It gets each event as a message.")},
			field{"pull", flag("")},
		).exactlyOne("capability", "stream", "webhook", "run", "runFile", "agent", "pull").must()},
		field{"start", choice("Where a new subscription starts.", "beginning", "now")},
		field{"maxAttempts", integer("").or(10)}, field{"skipPoison", flag("")}, field{"batchSize", integer("").or(100)},
	)
}

func schedule() *Shape {
	return object("",
		field{"key", text("").must()}, stream(),
		field{"cron", text(`In UTC, unless it starts with "CRON_TZ=Zone ".`)},
		field{"at", text("A time such as 2030-01-31T09:00:00Z. Once it has passed, the schedule is not set again.")},
		field{"event", object("", field{"type", text("").must()}, field{"payload", anyJSON("")}, field{"metadata", anyJSON("")}, field{"idempotencyKey", text("")}).must()},
	).exactlyOne("cron", "at")
}

func hook() *Shape {
	return object("", stream(), field{"verify", object("",
		field{"scheme", choice("", "stripe", "github", "slack", "standard", "hmac").must()},
		field{"secret", secretPath("").must()}, field{"header", text(`For "hmac".`)},
	).must()})
}

func channel() *Shape {
	key := func() *Shape {
		return text("").checked(matching(`^/secrets/\S+$`, `must be the path of one of the project's secrets, such as "/secrets/slack", and not the secret itself`))
	}
	return object("",
		field{"kind", choice("", "slack", "telegram", "email").must()},
		field{"secrets", object("", field{"botToken", key()}, field{"signingSecret", key()}, field{"secretToken", key()}, field{"smtpPassword", key()}).must()},
		field{"allowSenders", texts(`User ids, or addresses and "*@DOMAIN". "*" is anyone.`).must().evenEmpty()},
		field{"agent", agent(field{"template", text("One of agentTemplates.")}).must()},
		field{"apiUrl", text("")},
		field{"smtp", object("", field{"url", text("").must()}, field{"from", text("").must()}, field{"username", text("")})},
	)
}
