/** As in a site, a whole number that is too long to be exact stays text. */
export function wholeNumber(digits: bigint | string): number | string {
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : String(digits);
}
