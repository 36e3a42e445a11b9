// Pushed by the `refuse` command. It fails while it loads, so no target ever runs it.
const settings: { greeting: string } = JSON.parse('null');

export const greeting = settings.greeting;
