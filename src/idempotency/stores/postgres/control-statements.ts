const CONTROL = /(^|;)\s*(begin|(start|prepare)\s+transaction|commit|end|abort|rollback(?!\s+(\w+\s+)?to\b))\b/i;

/** The text that PostgreSQL does not read as SQL. One that is never closed runs to the end. */
const NOT_SQL = new RegExp(
  [
    /--.*/, // A line comment.
    /\/\*[\s\S]*?(?:\*\/|$)/, // A block comment.
    /\be'(?:[^'\\]+|\\[\s\S]|'')*'?/, // A string with backslash escapes.
    /'[^']*'?/, // A plain string.
    /"[^"]*"?/, // A quoted name.
    /(?<![\w$])(\$(?:[a-z_]\w*)?\$)[\s\S]*?(?:\1|$)/, // A dollar-quoted string, such as a function's body.
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);

/** Whether any statement in `sql` begins or ends a transaction. */
export const controlsTransaction = (sql: string): boolean => CONTROL.test(sql.replace(NOT_SQL, ' '));
