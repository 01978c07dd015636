const isLowSurrogate = (code: number): boolean => code >= 0xdc00 && code <= 0xdfff

/** The nearest position at or before `index` that is not inside a character. */
export const boundary = (text: string, index: number): number =>
  index > 0 && isLowSurrogate(text.charCodeAt(index)) ? index - 1 : index

/** At most `limit` characters of `text`, ending in an ellipsis when some were dropped. */
export const clip = (text: string, limit: number): string =>
  text.length <= limit ? text : `${text.slice(0, boundary(text, limit - 1))}…`

/** The message of whatever was thrown or failed with. */
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/** The code of a system error, such as `ENOENT`. */
export const codeOf = (error: unknown): string | undefined => (error as { readonly code?: string } | undefined)?.code

/** `clip` for text whose end matters most. */
export const clipStart = (text: string, limit: number): string =>
  text.length <= limit ? text : `…${text.slice(boundary(text, text.length - limit + 2))}`
