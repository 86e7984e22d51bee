const [quote, backslash, comma, bracket, brace] = Buffer.from('"\\,[{');

/** About what V8 takes for an empty object, and for a member or an element with a small value. */
const [containerBytes, memberBytes] = [56, 32];

/**
 * An estimate of the heap that a text of JSON takes once it is parsed. Its length alone says too little: a long list
 * of empty objects takes twenty times that.
 */
export function parsedBytes(json: string): number {
  let bytes = json.length;
  let isInString = false;
  for (let at = 0; at < json.length; at++) {
    const char = json.charCodeAt(at);
    if (char === quote) isInString = !isInString;
    else if (char === backslash) at++;
    else if (isInString) continue;
    else if (char === comma) bytes += memberBytes;
    else if (char === bracket || char === brace) bytes += containerBytes;
  }
  return bytes;
}
