// Runs once for each approved call that was made. Three days after a refund, its agent asks how it went.

import type { Itx } from "itx";

declare const vars: { event: { payload: { id: string } } };

export default async (itx: Itx): Promise<void> => {
  const { call, requestedBy } = await itx.approvals.get(vars.event.payload.id);
  if (!requestedBy.agent || !("path" in call) || call.path.join(".") !== "billing.refund") return;
  await itx.agents.get(requestedBy.agent).message(`Follow up on the refund of order ${call.args[0].body.order}.`, {
    afterMs: 3 * 24 * 60 * 60 * 1000,
  });
};
