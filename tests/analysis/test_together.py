from liftwatch.analysis.together import Ask, together


def test_alike_asks_share_a_call_and_a_failure_stops_only_its_own_work():
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    def work(first, second):
        [inverse] = yield [Ask(invert, first)]
        if second is None:
            raise ValueError("its own")
        return inverse, *(yield [Ask(invert, second), Ask(invert, 2 * second)])

    found = together([work(1, 2), work(2, 0), work(4, None), work(5, 4)])
    assert calls[:2] == [[1, 2, 4, 5], [2, 4, 0, 0, 4, 8]]
    assert (found[0], found[3]) == ((1, 0.5, 0.25), (0.2, 0.25, 0.125))
    assert list(map(type, found[1:3])) == [ZeroDivisionError, ValueError]
