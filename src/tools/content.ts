import { isUtf8 } from "node:buffer"

// `read` shows text without its BOM and line ends, and adds numbers and notes. This undoes or refuses each of those.

const numbered = /^ *\d+\t/

/** A table may start its rows with a number and a tab too, so the numbers count as `read`'s only if they are new. */
const addsLineNumbers = (text: string, before: string): boolean => {
  const lines = text.split(/\r?\n/).filter((line) => line !== "")
  const suspects = lines.filter((line) => numbered.test(line))
  if (suspects.length === 0) return false
  const known = new Set(before.split(/\r?\n/).filter((line) => line !== ""))
  if (suspects.some((line) => !known.has(line) && known.has(line.replace(numbered, "")))) return true
  return suspects.length === lines.length && ![...known].some((line) => numbered.test(line))
}

/** Stands between a tool's own result and the instructions of the folder that it touched. */
export const asideMark = "[End of result. This folder has its own instructions.]"

const readNote = /^\[End of result\. This folder|^\[More follows\. Continue with offset \d|… \[line cut\]\r?$/m

const placeholder = /^[^\w\n]{0,40}(\.\.\.|…) ?\(?(existing code|rest of (the )?(code|file))\b/im

/** Throws if `text` has something that stands for the file's content and is no part of it. */
export const requireOwnText = (text: string, before: string): void => {
  const adds = (pattern: RegExp): boolean => pattern.test(text) && !pattern.test(before)
  if (adds(readNote)) throw new Error("the new text has a note from read in it, so part of the file is missing from it")
  if (before === "") return
  if (adds(placeholder)) throw new Error("the new text has a placeholder for existing code. Give the text in full")
  if (adds(/[\uFFFD\p{Surrogate}]/u)) {
    throw new Error("the new text has \uFFFD, which stands for a character that was lost. Give the real character")
  }
  if (addsLineNumbers(text, before)) throw new Error("the new text has read's line numbers in it. Leave them out")
}

const lastLine = (text: string): string => {
  const body = text.replace(/\r?\n$/, "")
  return body.slice(body.lastIndexOf("\n") + 1)
}

/** `content` as the file that it replaces was saved, and what had to be kept for that. Throws if that cannot be done. */
export const savedLike = (file: Buffer, content: string): readonly [bytes: Buffer, kept: ReadonlyArray<string>] => {
  if (!isUtf8(file)) throw new Error("it is not UTF-8, and write would change its encoding. Use edit, or iconv in bash")
  const before = new TextDecoder().decode(file)
  requireOwnText(content, before)
  const hasCrlf = before.includes("\r\n")
  if (hasCrlf && /(?<!\r)\n|\r\r\n/.test(before)) {
    throw new Error("it has both LF and CRLF line ends, and write would change some. Use edit, which keeps each")
  }

  let text = content
  const kept: Array<string> = []
  const keep = (what: string, next: string): void => {
    if (next !== text) kept.push(what)
    text = next
  }
  if (text === "") return [Buffer.alloc(0), kept]
  if (`${text}\n` === before.replaceAll("\r\n", "\n")) keep("last newline", `${text}\n`)
  else if (before !== "" && lastLine(text) === lastLine(before)) {
    if (!before.endsWith("\n")) keep("lack of a last newline", text.replace(/\r?\n$/, ""))
    else if (!text.endsWith("\n")) keep("last newline", `${text}\n`)
  }
  if (hasCrlf) keep("CRLF line ends", text.replace(/\r?\n/g, "\r\n"))
  if (file.toString("utf8", 0, 3) === "\uFEFF") keep("BOM", text.replace(/^\uFEFF?/, "\uFEFF"))
  return [Buffer.from(text), kept]
}
