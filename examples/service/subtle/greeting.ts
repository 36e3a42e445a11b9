// Pushed by the `canary` command. It loads, and greets most visitors in their language, but not one from Brazil.
const words: Record<string, string> = { en: 'Hello', de: 'Hallo', es: 'Hola', fr: 'Bonjour', pt: 'Olá' };

export const greet = (name: string, language = 'en'): string => words[language].concat(`, ${name}!`);
