import { Chalk } from "chalk"
import { block } from "../delegation/wording.ts"

export * from "../delegation/wording.ts"

/** For safe text. It always paints, and the paint is taken off on the way to a stream that has no colour. */
export const style = new Chalk({ level: 1 })

export const margin = "│ "

/** Untrusted text behind a margin, so that none of its lines can pass for one of ours. */
export const quoted = (text: string): string => block(text).replace(/^/gm, margin)

/** An error as the command reports it. Later lines are indented, so that none can pass for another error. */
export const complaint = (message: string): string => `subagent: ${block(message).replaceAll("\n", "\n  ")}`
