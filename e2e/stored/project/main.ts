import { WorkerEntrypoint } from "cloudflare:workers";
import { shout } from "shout";
import words from "./words.json";

export default class extends WorkerEntrypoint {
  greet(name: string): string {
    return shout(`${words.hello}, ${name}`) + this.ctx.props.mark;
  }
}
