import { useLayoutEffect } from "preact/hooks"

/** No key stops, undoes or grants anything. Those are buttons, which Tab reaches. */
export const shortcuts = [
  ["j k", "Next and previous worker, or ↓ ↑ in the tree"],
  ["h l", "Fold and unfold, or ← → in the tree"],
  ["] [", "Next and previous session"],
  ["/", "Search the sessions"],
  ["m", "Write to the worker"],
  ["a", "Answer the first question"],
  ["t", "Light or dark"],
  ["Esc", "Leave a text field"],
  ["?", "These keys"]
] as const

/** Binds keys on the whole page, except while someone types. */
export const useKeys = (bindings: Readonly<Record<string, () => unknown>>): void =>
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select")
      const isChord = event.metaKey || (event.ctrlKey && !event.altKey)
      const action = bindings[event.key]
      if (action === undefined || isChord || (isTyping && event.key !== "Escape")) return
      if (event.key !== "Escape") event.preventDefault()
      action()
    }
    addEventListener("keydown", onKey)
    return () => removeEventListener("keydown", onKey)
  })

export const focus = (selector: string): void => document.querySelector<HTMLElement>(selector)?.focus()
