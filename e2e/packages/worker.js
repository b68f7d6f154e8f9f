// The same module runs as stored code and on Node.js.

import * as intl from "./intl.js";
import * as packages from "./packages.js";
import * as platform from "./platform.js";

export const cases = { ...intl.cases, ...packages.cases, ...platform.cases };

export default { ...cases, sign: platform.sign, verify: platform.verify };
