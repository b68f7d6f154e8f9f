// Package scripted is a model that follows a file of rules, for testing agents with no provider.
package scripted

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

// A rule is how the model deals with some messages.
type rule struct {
	// When is a regular expression for the message. Without it, the rule takes any.
	When string `yaml:"when"`
	// Run has the scripts that the model runs, one after another, before it answers with Say.
	Run []string `yaml:"run"`
	Say string   `yaml:"say"`

	pattern *regexp.Regexp
}

type provider struct{ path string }

// New returns the model whose rules are in a file of YAML or JSON. The file is read for each request.
func New(path string) (model.Provider, error) {
	p := provider{path}
	_, err := p.rules()
	return p, err
}

func (p provider) rules() (rules []rule, _ error) {
	text, err := textfile.Read(p.path)
	if err == nil {
		err = yaml.Load([]byte(text), &rules, yaml.WithKnownFields())
	}
	for i := 0; err == nil && i < len(rules); i++ {
		rules[i].pattern, err = regexp.Compile(rules[i].When)
	}
	if err != nil {
		return nil, fmt.Errorf("the scripted model needs a file that lists rules, each with when, run and say: %w", err)
	}
	return rules, nil
}

// Stream implements [model.Provider].
func (p provider) Stream(_ context.Context, request *model.Request, reply *model.Reply) error {
	rules, err := p.rules()
	if err != nil {
		return &model.Failure{Err: errs.CapabilityError.Errorf("%v", err)}
	}
	message, results := lastExchange(request.Messages)
	for _, r := range rules {
		groups := r.pattern.FindStringSubmatch(message)
		if groups == nil {
			continue
		}
		values := []string{"{{message}}", message}
		for i, group := range groups {
			values = append(values, fmt.Sprintf("{{%d}}", i), group)
		}
		if len(results) > 0 {
			values = append(values, "{{result}}", results[len(results)-1])
		}
		if step := len(results); request.WithTool && step < len(r.Run) {
			for i := 1; i < len(values); i += 2 {
				values[i] = string(value.Of(values[i])) // In a script each is a string literal, so that text stays text.
			}
			reply.AddCall(0, "", model.ToolName, string(value.Of(map[string]string{"code": strings.NewReplacer(values...).Replace(r.Run[step])})))
		} else {
			reply.AddText(strings.NewReplacer(values...).Replace(r.Say))
		}
		return nil
	}
	return &model.Failure{Err: errs.CapabilityError.Errorf("the scripted model has no rule for the message %.200q", message)}
}

// lastExchange returns the last message of the user's side, and the results of the scripts that have run since.
func lastExchange(messages []model.Message) (message string, results []string) {
	for _, m := range messages {
		switch m.Role {
		case model.User:
			message, results = m.Text, nil
		case model.Tool:
			results = append(results, m.Text)
		}
	}
	return message, results
}
