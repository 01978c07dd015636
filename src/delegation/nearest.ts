/** One spelling for `file_path`, `filePath` and `File-Path`. */
export const foldName = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "")

/** Whether at most `slips` typing errors turn one text into the other. A swap of two neighbours is one error. */
const isNear = (a: string, b: string, slips: number): boolean => {
  if (a === b) return true
  if (slips === 0 || Math.abs(a.length - b.length) > slips) return false
  let at = 0
  while (a[at] === b[at]) at++
  const after = (skipA: number, skipB: number) => isNear(a.slice(at + skipA), b.slice(at + skipB), slips - 1)
  return after(1, 1) || after(1, 0) || after(0, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && after(2, 2))
}

/** The known name that `typed` is most likely a misspelling of. The shorter it is, the closer it must come. */
export const nearest = (typed: string, known: ReadonlyArray<string>): string | undefined => {
  const wanted = foldName(typed)
  const most = wanted.length < 3 ? 0 : wanted.length < 8 ? 1 : 2
  for (let slips = 0; slips <= most; slips++) {
    const found = known.find((name) => isNear(wanted, foldName(name), slips))
    if (found !== undefined) return found
  }
  return undefined
}
