// `marked` reads Markdown and `wrap-ansi` breaks its lines. This chooses how each part looks.
import * as Either from "effect/Either"
import { lexer, type MarkedToken, type Token, type Tokens } from "marked"
import stringWidth from "string-width"
import { align, fold, wrap } from "../layout.ts"
import { block, style } from "../text.ts"

type Lines = ReadonlyArray<string>

/** Text is made safe after it is parsed, since `&#27;` is an escape too. */
const safe = (text: string): string => block(text).replaceAll("\t", "    ")

const spans = (tokens: ReadonlyArray<Token> = []): string => tokens.map((token) => span(token as MarkedToken)).join("")

const span = (token: MarkedToken): string => {
  switch (token.type) {
    case "strong":
      return style.bold(spans(token.tokens))
    case "em":
      return style.italic(spans(token.tokens))
    case "codespan":
      return style.cyan(safe(token.text))
    case "link":
      // The address is always shown, so that a label cannot hide where it leads.
      return token.text === token.href || !token.raw.startsWith("[")
        ? style.underline(safe(token.text))
        : `${spans(token.tokens)} (${style.underline(safe(token.href))})`
    case "br":
      return "\n"
    case "escape":
      return safe(token.text)
    case "text":
      return token.tokens ? spans(token.tokens) : safe(token.text)
    default:
      return safe(token.raw)
  }
}

const list = ({ items, ordered, loose }: Tokens.List, width: number): Lines =>
  items.flatMap(({ raw, tokens }, index) => {
    const marker = `${ordered ? raw.trimStart().split(/\s/, 1)[0] : "•"} `
    const box = tokens[0]?.type === "checkbox" ? tokens[0].raw : ""
    const indent = marker.length + box.length
    const [first = "", ...rest] = render(box === "" ? tokens : tokens.slice(1), width - indent, loose)
    return [...(loose && index > 0 ? [""] : []), marker + box + first, ...rest.map((line) => " ".repeat(indent) + line)]
  })

/** The widest columns give way until it fits, and their cells wrap. */
const table = ({ header, rows }: Tokens.Table, width: number): Lines => {
  const cells = [
    header.map(({ tokens }) => style.bold(spans(tokens))),
    ...rows.map((row) => row.map(({ tokens }) => spans(tokens)))
  ]
  const wanted = header.map((_, at) => Math.max(...cells.map((row) => stringWidth(row[at] ?? ""))))
  let cap = width
  while (cap > 4 && wanted.reduce((sum, each) => sum + Math.min(each, cap) + 2, -2) > width) cap -= 1
  const rule = wanted.map((each) => style.dim("─".repeat(Math.min(each, cap))))
  const lines = cells.toSpliced(1, 0, rule).flatMap((row) => {
    const wrapped = row.map((cell) => wrap(cell, cap))
    const height = Math.max(...wrapped.map(({ length }) => length))
    return Array.from({ length: height }, (_, line) => wrapped.map((cell) => cell[line] ?? ""))
  })
  return fold(align(lines).join("\n"), width)
}

const part = (token: MarkedToken, width: number): Lines => {
  switch (token.type) {
    case "heading":
      return wrap((token.depth < 3 ? style.bold.underline : style.bold)(spans(token.tokens)), width)
    case "paragraph":
    case "text":
      return wrap(spans(token.tokens), width)
    case "code":
      return fold(safe(token.text), width - 2).map((line) => `  ${style.cyan(line)}`)
    case "blockquote":
      return render(token.tokens, width - 2).map((line) => style.dim("> ") + line)
    case "list":
      return list(token, width)
    case "table":
      return table(token, width)
    case "hr":
      return [style.dim("─".repeat(Math.max(width, 1)))]
    default:
      return fold(safe(token.raw.trimEnd()), width)
  }
}

/** Blocks as lines of safe text. */
const render = (tokens: ReadonlyArray<Token>, width: number, spaced = true): Lines =>
  tokens
    .filter(({ type }) => type !== "space")
    .flatMap((token, index) => [...(spaced && index > 0 ? [""] : []), ...part(token as MarkedToken, width)])

/** Markdown as lines of safe text within `width`. What is nested too deeply to fit or to parse is shown as it is. */
export const markdown = (source: string, width: number): Lines =>
  Either.try(() => render(lexer(source), width)).pipe(
    Either.filterOrLeft(
      (lines) => lines.every((line) => stringWidth(line) <= width),
      () => undefined
    ),
    Either.getOrElse(() => fold(safe(source), width))
  )
