// As much of the sandbox's module as the example uses.
declare module "cloudflare:workers" {
  export class WorkerEntrypoint<Props = object> {
    protected ctx: { props: Props };
  }
}
