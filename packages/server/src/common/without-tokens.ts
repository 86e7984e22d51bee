/** A token can turn up where it doesn't belong, as in "token revoke TOKEN" or in a message. */
export function withoutTokens(text: string): string {
  return text.replace(/trueup_[\w-]{43}|trueup1\.[\w-]+\.[\w-]*\.[\w-]+/g, '(a token)');
}
