// Workers in other languages write numbers that JSON.parse refuses, such as NaN, or rounds, such as a 64-bit id.

const tokens = /\\.|"|NaN|-?Infinity|-?\d[\d.eE+-]*/g;

const isLost = (token: string): boolean =>
  /^(NaN|-?Infinity)$/.test(token) || (/^-?\d{16,}$/.test(token) && String(Number(token)) !== token);

/** Turns each such number of a JSON text into a string that begins with `mark`. */
export function quoteLostNumbers(json: string, mark = ''): string {
  let inString = false;
  return json.replace(tokens, (token) => {
    if (token === '"') inString = !inString;
    return !inString && isLost(token) ? `"${mark}${token}"` : token;
  });
}
