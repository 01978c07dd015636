import { foldName, nearest } from "../../delegation/nearest.ts"

const synonyms = new Map([
  ["tool", "tools"],
  ["permissions", "permission"],
  ["disable", "disabled"],
  ["sandbox", "sandboxmode"],
  ["defaultpermissions", "sandboxmode"],
  ["approvalmode", "permissionmode"],
  ...["allow", "enabled", "include"].map((verb) => [`${verb}tools`, "allowedtools"] as const),
  ...["deny", "denied", "disabled", "blocked", "forbidden", "exclude", "excluded"].map(
    (verb) => [`${verb}tools`, "disallowedtools"] as const
  ),
  ["developerinstructions", "prompt"]
])

/** One spelling for `disallowedTools`, `disallowed-tools` and `Disallowed_Tools`, and for keys that mean the same. */
export const foldKey = (key: string): string => {
  const folded = foldName(key)
  return synonyms.get(folded) ?? folded
}

/** Those of the text keys that can take something away. */
const switchKeys = ["mode", "disabled", "sandboxmode", "permissionmode", "readonly"]

const textKeys = new Set(["name", "description", "prompt", "model", "isolation", ...switchKeys])

export const isTextKey = (key: string): boolean => textKeys.has(key)

export const toolKeys = ["tools", "allowedtools", "disallowedtools", "permission"] as const
export type ToolKey = (typeof toolKeys)[number]

export const isToolKey = (key: string): key is ToolKey => (toolKeys as ReadonlyArray<string>).includes(key)

export const isRestriction = (key: string): boolean => isToolKey(key) || switchKeys.includes(key)

/** The restriction that a key with no meaning is a misspelling of. Too many real words are close to `mode`. */
export const misspelledRestriction = (key: string): string | undefined =>
  nearest(key, [...toolKeys, "isolation", ...switchKeys.filter((known) => known !== "mode")])

/** Undoes what word processors and input methods do to quotes, dashes and letters. */
export const asTyped = (text: string): string =>
  text
    .normalize("NFKC")
    .replace(/[“”„‟«»]/g, '"')
    .replace(/[‘’‚‛]/g, "'")
    .replace(/\p{Pd}/gu, "-")
    .replace(/\p{Cf}/gu, "")
