import { boundary } from "../delegation/text.ts"

/** Where the longest start of the wanted text is first found. */
interface Match {
  readonly at: number
  readonly length: number
}

/**
 * Searches `text` from a position, and gives how far `wanted` got if it is not there. It is Knuth, Morris and Pratt's
 * method, which stays linear on repetitive text where `indexOf` does not.
 */
export const finder = (text: string, wanted: string): ((from: number) => Match) => {
  const fallback = new Int32Array(wanted.length + 1)
  const extend = (matched: number, code: number): number => {
    let length = matched
    while (length > 0 && wanted.charCodeAt(length) !== code) length = fallback[length] ?? 0
    return wanted.charCodeAt(length) === code ? length + 1 : 0
  }
  for (let at = 1; at < wanted.length; at++) fallback[at + 1] = extend(fallback[at] ?? 0, wanted.charCodeAt(at))
  return (from) => {
    let best: Match = { at: from, length: 0 }
    for (let at = from, length = 0; at < text.length && length < wanted.length; at++) {
      length = extend(length, text.charCodeAt(at))
      if (length > best.length) best = { at: at + 1 - length, length }
    }
    return best
  }
}

export const lineAt = (text: string, index: number): number => {
  let line = 1
  for (let at = text.indexOf("\n"); at >= 0 && at < index; at = text.indexOf("\n", at + 1)) line++
  return line
}

const squeeze = (text: string): string => text.replace(/[ \t\r\n]+/g, "")

/** The position in `text` of what is at `index` once it is squeezed. */
const unsqueeze = (text: string, index: number): number => {
  let position = 0
  for (let passed = 0; position < text.length; position++) {
    if (!" \t\r\n".includes(text.charAt(position)) && passed++ === index) break
  }
  return position
}

/** A position in each text at which the two agree for longest, white space aside, if they agree enough. */
const anchor = (text: string, old: string): readonly [inText: number, inOld: number] | undefined => {
  const [all, wanted] = [squeeze(text), squeeze(old)]
  let best = { at: 0, length: 0, start: 0 }
  // The difference may be at the very start, so later parts are tried too.
  for (const share of [0, 0.25, 0.5, 0.75]) {
    const start = Math.floor(wanted.length * share)
    if (wanted.length - start <= best.length) break
    const match = finder(all, wanted.slice(start))(0)
    if (match.length > best.length) best = { ...match, start }
  }
  const enough = Math.min(wanted.length, 20, Math.max(4, wanted.length / 3))
  return best.length > 0 && best.length >= enough ? [unsqueeze(text, best.at), unsqueeze(old, best.start)] : undefined
}

/** A line in three parts: the white space at a position, and what is on either side. Of a long line, only what is near. */
type Spot = readonly [before: string, gap: string, after: string]

const spotAt = (text: string, position: number): Spot => {
  const left = text.slice(boundary(text, Math.max(0, position - 100)), position).replace(/^.*\n/s, "")
  const right = text.slice(position, boundary(text, position + 100)).replace(/\n.*/s, "")
  const [before, after] = [left.replace(/[ \t]+$/, ""), right.replace(/^[ \t]+/, "")]
  return [before, left.slice(before.length) + right.slice(0, right.length - after.length), after]
}

const kindOfDifference = (has: Spot, given: Spot): string => {
  const [before, gap, after] = has
  if (gap === given[1] || (after === "") !== (given[2] === "")) {
    return has.join("").toLowerCase() === given.join("").toLowerCase() ? "in letter case" : "here"
  }
  const tabs = gap.includes("\t") === given[1].includes("\t") ? "" : " (tabs against spaces)"
  return `in ${after === "" ? "trailing white space" : before === "" ? "indentation" : "white space"}${tabs}`
}

/** With what cannot be seen spelled out. */
const quote = (spot: Spot): string =>
  JSON.stringify(spot.join("")).replace(/[^\S ]|\p{Cf}/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`)

/** Where `old` nearly is in `text`, and how it differs there. Both have LF line ends. The time is linear in their sizes. */
export const nearMiss = (text: string, old: string): string | undefined => {
  const unnumbered = old.replace(/^ *\d+\t/gm, "")
  if (unnumbered !== old && unnumbered !== "") {
    const { at, length } = finder(text, unnumbered)(0)
    if (length === unnumbered.length) return `It is at line ${lineAt(text, at)}, but without read's line numbers`
  }
  const found = anchor(text, unnumbered)
  if (found === undefined) return undefined
  const [inText, inOld] = found
  let back = 0
  while (back < inOld && text[inText - back - 1] === unnumbered[inOld - back - 1]) back++
  let ahead = 0
  while (inOld + ahead < unnumbered.length && text[inText + ahead] === unnumbered[inOld + ahead]) ahead++
  const shift = back < inOld ? -back : ahead
  const [has, given] = [spotAt(text, inText + shift), spotAt(unnumbered, inOld + shift)]
  const difference =
    quote(has) === quote(given)
      ? `in the lines around ${quote(has)}`
      : `${kindOfDifference(has, given)}: the file has ${quote(has)} and \`old\` has ${quote(given)}`
  return `The nearest text is at line ${lineAt(text, inText + shift)}, and differs ${difference}`
}
