// Every file of a user's becomes text here. The inspector uses it too, so it needs nothing from Node.

/** UTF-16 by its byte order mark, as PowerShell's `>` and Notepad write it. */
const marked: Record<string, string> = { '255,254': 'utf-16le', '254,255': 'utf-16be' };

function decode(bytes: Uint8Array, fatal: boolean): string {
  return new TextDecoder(marked[`${bytes[0]},${bytes[1]}`] ?? 'utf-8', { fatal }).decode(bytes);
}

/** A file's text without its byte order mark, or undefined if it is in an encoding that would be garbled. */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    const text = decode(bytes, true);
    // UTF-32, and UTF-16 without its mark, decode without an error, to text full of NULs.
    return text[0] === '\0' || text[1] === '\0' ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Replaces bad bytes, as Node does in source code. For code frames, and where a comment may hold them. */
export function decodeLossy(bytes: Uint8Array): string {
  return decode(bytes, false);
}

/** What to say of a file that `decodeText` refuses. */
export function notText(file: string): string {
  return `${file} is not UTF-8 text; save it as UTF-8`;
}
