import type { Cost } from "itx";
import { count } from "../ui/format.ts";

const money = { style: "currency", currency: "USD" } as const;
const cents = new Intl.NumberFormat("en", money);
const fractions = new Intl.NumberFormat("en", { ...money, maximumSignificantDigits: 2 });

/** An amount under a cent keeps its digits, so that it does not pass for nothing. */
export const dollars = (usd: number) => (usd > 0 && usd < 0.01 ? fractions : cents).format(usd);

/** Dollars are left out where the model has no price. */
export const costOf = ({ tokens, usd }: Cost) => `${count(tokens, "token")}${usd ? `, ${dollars(usd)}` : ""}`;
