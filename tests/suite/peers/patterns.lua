-- Gives what each pattern function makes of random texts and patterns, a line for each call. ARGV[1] is the seed.

local state = tonumber(ARGV[1])
local function pick(choices)
  state = state * 48271 % 2147483647
  return choices[state % #choices + 1]
end

local function joined(choices)
  local parts = {}
  for index = 1, pick({0, 1, 2, 3, 4, 5, 7}) do parts[index] = pick(choices) end
  return table.concat(parts)
end

local BYTES = {"a", "a", "a", "b", "B", "1", " ", "\v", "(", ")", "]", "^", "-", "%", "\0", "\200"}
local ITEMS = {
  "a", "a", "b", ".", ".", "*", "*", "+", "-", "?", "(", ")", "(.)", "(a*)", "(.-)", "()", "^", "$", "%", "[", "]", "\0",
  "%a", "%A", "%c", "%d", "%l", "%p", "%s", "%S", "%u", "%w", "%x", "%z", "%.", "%0", "%1", "%2", "%b()", "%baa", "%b",
  "%f[%a]", "%f[^a]", "%f", "[ab]", "[^a]", "[]]", "[^]a]", "[a-]", "[0-a]", "[%d-]", "[ -%%]",
}
local TEMPLATE = {"x", "%0", "%1", "%2", "%%", "%"}
local STARTS = {1, 1, 1, 2, 0, -1, -9, 9}
local REPLACEMENTS = {{a = "A", b = false, [1] = 7, B = {}}, function(first, second) return second or first end}

local CALLS = {
  function(text, pattern) return text:find(pattern, pick(STARTS), pick({false, false, true})) end,
  function(text, pattern) return text:match(pattern, pick(STARTS)) end,
  function(text, pattern) return text:gsub(pattern, joined(TEMPLATE), pick({9, 9, 1, 0})) end,
  function(text, pattern)
    -- With a table, Lua overlooks a later capture that is never closed. Matching first makes it an error on both.
    text:match(pattern)
    return text:gsub(pattern, pick(REPLACEMENTS), pick({9, 9, 2, -1}))
  end,
  function(text, pattern)
    local all = {}
    for first, second in text:gmatch(pattern) do all[#all + 1] = first .. "/" .. tostring(second) end
    return unpack(all)
  end,
}

local function shown(ok, ...)
  local values = {...}
  for index = 1, select("#", ...) do values[index] = type(values[index]) .. " " .. tostring(values[index]) end
  -- Where an error was raised depends on which functions are written in Lua.
  return ok and table.concat(values, ", ") or (...):gsub("^[%w_]+:%d+: ", "")
end

local lines = {}
for _ = 1, 4000 do
  local text, pattern = joined(BYTES), joined(ITEMS)
  for kind, call in ipairs(CALLS) do
    lines[#lines + 1] = string.format("%d %q %q: ", kind, text, pattern) .. shown(pcall(call, text, pattern))
  end
end
return lines
