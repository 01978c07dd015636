import { setImmediate } from "node:timers/promises"
import { Parser } from "htmlparser2"
import { clip } from "../delegation/text.ts"

const maxDepth = 2000
const chunkLength = 32 * 1024

const unseen = /^(script|style|svg|template)$/
const block =
  /^(p|div|h[1-6]|br|hr|li|tr|d[ltd]|[ou]l|pre|table|title|blockquote|section|article|header|footer|nav|main|aside|form)$/

const markOf = (tag: string): string =>
  tag === "li" ? "- " : /^h\d$/.test(tag) ? `${"#".repeat(Number(tag[1]))} ` : ""

/** The text that a reader would see, a block a line, with each link's address. It gives way between chunks. */
export const htmlAsText = async (html: string, base: URL, signal: AbortSignal): Promise<string> => {
  const parts: Array<string> = []
  const open = { all: 0, unseen: 0, pre: 0 }
  let link: string | undefined
  /** What must come before the next text, if there is any. */
  let gap = ""

  const write = (text: string): void => {
    parts.push(parts.length === 0 ? gap.trimStart() : gap, text)
    gap = ""
  }
  const count = (tag: string, step: number): void => {
    open.all += step
    if (unseen.test(tag)) open.unseen += step
    if (tag === "pre") open.pre += step
    if (open.all > maxDepth) throw new Error(`its tags are nested more than ${maxDepth} deep. Save it with bash`)
  }

  const parser = new Parser({
    onopentag: (tag, { href }) => {
      count(tag, 1)
      if (tag === "a") link = href && !/^(#|javascript:)/.test(href) ? URL.parse(href, base.href)?.href : undefined
      if (block.test(tag)) gap = markOf(tag) === "" && gap.startsWith("\n") ? gap : `\n${markOf(tag)}`
      if (!/^t[dh]$/.test(tag) || open.unseen > 0) return
      gap ||= " "
      write("|")
      gap = " "
    },
    ontext: (text) => {
      if (open.unseen > 0) return
      if (open.pre > 0) return write(text)
      if (/^\s/.test(text)) gap ||= " "
      if (text.trim() === "") return
      write(text.trim().replace(/\s+/g, " "))
      if (/\s$/.test(text)) gap = " "
    },
    onclosetag: (tag) => {
      count(tag, -1)
      if (tag === "a" && link !== undefined && open.unseen === 0) parts.push(` [${clip(link, 500)}]`)
      if (block.test(tag)) gap = "\n"
    }
  })
  for (let at = 0; at < html.length; at += chunkLength) {
    parser.write(html.slice(at, at + chunkLength))
    await setImmediate(undefined, { signal })
  }
  parser.end()
  return parts.join("")
}
