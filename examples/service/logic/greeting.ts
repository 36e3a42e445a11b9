// Change the text and save. Then break it, and see the old code go on serving.
export const greet = (name: string): string => `Hello, ${name}!`;
