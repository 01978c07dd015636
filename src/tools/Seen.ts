import { createHash } from "node:crypto"

/** A stretch of a file that the model was shown or wrote itself. */
interface Glimpse {
  readonly start: number
  readonly end: number
  readonly digest: string
  /** Of the whole file, at the time. */
  readonly size: number
}

/** How much of a file, as it is now, the model knows. `unreadFrom` is the first byte that it does not. */
export type Knowledge = "whole" | "unread" | "changed" | { readonly unreadFrom: number }

/** What one turn has seen of each file, by real path. It goes by content, so a touch or a copy back changes nothing. */
export interface Seen {
  readonly add: (real: string, bytes: Buffer, start?: number, size?: number) => void
  readonly knowledge: (real: string, content: Buffer) => Knowledge
}

const digestOf = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("base64")

export const makeSeen = (): Seen => {
  const files = new Map<string, ReadonlyArray<Glimpse>>()
  return {
    add: (real, bytes, start = 0, size = bytes.length) => {
      const end = start + bytes.length
      const kept = (files.get(real) ?? []).filter((old) => old.size === size && (old.start < start || old.end > end))
      files.set(real, [...kept, { start, end, size, digest: digestOf(bytes) }])
    },
    knowledge: (real, content) => {
      const glimpses = files.get(real)
      if (glimpses === undefined) return content.length === 0 ? "whole" : "unread"
      const current = glimpses
        .filter(
          ({ start, end, size, digest }) => size === content.length && digest === digestOf(content.subarray(start, end))
        )
        .sort((a, b) => a.start - b.start)
      const known = current.reduce((reach, { start, end }) => (start <= reach ? Math.max(reach, end) : reach), 0)
      if (current.length > 0 && known === content.length) return "whole"
      return current.length < glimpses.length ? "changed" : { unreadFrom: known }
    }
  }
}
