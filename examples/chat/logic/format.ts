// Change this and save: the next message uses it, on the same connections.
export const format = (name: string, text: string): string => `${name}: ${text}`;
