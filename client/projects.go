package client

import (
	"context"
	"iter"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

type (
	// A Project is a project as a list shows it.
	Project = registryv1.Project
	// ContextInfo is a context as a list shows it.
	ContextInfo = registryv1.ContextInfo
)

// CreateProject makes a project and returns its handle. It needs the admin's token.
func (c *Client) CreateProject(ctx context.Context, slug string) (Handle, error) {
	reply, err := once(ctx, c.registry.CreateProject, &registryv1.CreateProjectRequest{Slug: slug})
	return c.Context(reply.GetProject().GetId()), err
}

// Projects iterates over the token's projects, by slug.
func (c *Client) Projects(ctx context.Context) iter.Seq2[*Project, error] {
	return pages((*Project).GetSlug, func(after string) ([]*Project, error) {
		reply, err := repeat(ctx, c.registry.ListProjects, &registryv1.ListProjectsRequest{After: after, Limit: pageSize})
		return reply.GetProjects(), err
	})
}

// DeleteProject removes a project with all its data. It needs the admin's token.
func (c *Client) DeleteProject(ctx context.Context, idOrSlug string) error {
	_, err := once(ctx, c.registry.DeleteProject, &registryv1.DeleteProjectRequest{Id: idOrSlug})
	return err
}

// GetContext finds a descendant by its id, or a child by its name.
func (h Handle) GetContext(ctx context.Context, idOrName string) (Handle, error) {
	reply, err := repeat(ctx, h.client.registry.GetContext, &registryv1.GetContextRequest{Ref: h.ref, Id: idOrName})
	return h.client.Context(reply.GetContext().GetId()), err
}

// Contexts iterates over the context's descendants, parents before their children.
func (h Handle) Contexts(ctx context.Context) iter.Seq2[*ContextInfo, error] {
	return pages((*ContextInfo).GetId, func(after string) ([]*ContextInfo, error) {
		reply, err := repeat(ctx, h.client.registry.ListContexts, &registryv1.ListContextsRequest{Ref: h.ref, After: after, Limit: pageSize})
		return reply.GetContexts(), err
	})
}

// DeleteContext removes a descendant, with its own descendants and their data.
func (h Handle) DeleteContext(ctx context.Context, idOrName string) error {
	_, err := once(ctx, h.client.registry.DeleteContext, &registryv1.DeleteContextRequest{Ref: h.ref, Id: idOrName})
	return err
}
